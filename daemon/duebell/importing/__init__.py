"""Reading a file of events or deadlines, checking all of it, and then scheduling it. See docs/import.md."""
