"""The agents of a capture, and what passed between them."""

from threadtap.analysis.tree.builder import TreeBuilder, build_tree, stored_tree

__all__ = ["TreeBuilder", "build_tree", "stored_tree"]
