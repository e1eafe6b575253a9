"""Logs and profiles to readings and node times. Pure."""
