"""The commands, file changes and other tool calls of each agent."""

from threadtap.analysis.activity.builder import Action, ActivityBuilder, list_activity, shared_files

__all__ = ["Action", "ActivityBuilder", "list_activity", "shared_files"]
