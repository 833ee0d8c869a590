"""Queues whose effects cannot be taken back. The rules themselves are in `duebell.rules.once`."""
