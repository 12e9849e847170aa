"""The viewer: one page, which reads its data from a loopback server or from inside itself."""
