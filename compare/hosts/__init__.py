"""The machine that we run on: its processes, its lock, and what it is."""
