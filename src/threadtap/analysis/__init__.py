"""What a capture means: each request's kind, the team's tree, differences and tokens."""
