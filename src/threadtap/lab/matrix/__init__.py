"""Which multi-agent version each model and setting gets, as observed on the wire."""
