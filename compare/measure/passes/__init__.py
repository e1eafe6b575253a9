"""Untimed evidence, gathered after sampling."""
