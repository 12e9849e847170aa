"""Rewrites of V2 traffic, up and down. No I/O."""
