"""The two adapters around the pipeline: HTTP and WebSocket."""
