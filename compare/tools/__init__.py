"""Vendors' benchmark programs: a command line for each, and how to read what it prints."""
