"""The mitmproxy addons and the embedded master."""
