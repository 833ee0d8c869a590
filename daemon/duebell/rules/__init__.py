"""An event's life, as pure functions that are told the time.

Each takes the stored event and returns the event to store, with an outcome. Returning the very object that
it was given means that nothing changed.
"""
