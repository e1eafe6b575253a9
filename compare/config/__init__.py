"""Reads and validates what the user wrote."""
