"""The reports of commands whose result is not a single comparison."""
