"""Collects, stores and compares the two sides' outputs."""
