"""Deadlines. Each is a record in a table, and its reminders are ordinary events of the queue."""
