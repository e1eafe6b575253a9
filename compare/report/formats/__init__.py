"""Lays a comparison out for the terminal, a page, a pull request and programs."""
