"""Recurring events."""
