"""The Responses protocol as data. No I/O."""
