"""Sends the requests for a route to its provider. Imported only where there are routes."""
