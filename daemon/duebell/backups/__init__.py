"""Exports, and restoring a store from a backup or an export."""
