"""What captures show: the thread tree, diffs, redacted exports and the viewer."""
