"""What kind of request each exchange holds, with the evidence for every verdict."""

from threadtap.analysis.classify.verdicts import Classification, Classifier, classify, classify_all, turn_metadata

__all__ = ["Classification", "Classifier", "classify", "classify_all", "turn_metadata"]
