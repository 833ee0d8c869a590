"""Duebell's records and stores. Internal: programs import `duebell`, and nothing here is a stable name."""
