"""Runs payments against the sandbox while it breaks all else, and then counts from the sandbox's books."""
