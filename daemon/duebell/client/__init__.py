"""One interface for Python programs, on an engine in their own process or on a daemon."""
