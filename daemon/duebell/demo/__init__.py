"""`duebell demo`: made-up work for a scratch daemon, so that the dashboard has something to show."""
