"""Routes, and speaking to the providers that they name. No I/O but reading the routes file."""
