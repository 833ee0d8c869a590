"""Functions that a worker runs later. It is built on the public client. docs/tasks.md describes it."""
