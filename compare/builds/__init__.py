"""Environments, and what is in them."""
