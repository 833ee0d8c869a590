"""The daemon: the engine behind HTTP."""
