"""The machine that we run on: its description, its lock, and the processes that we start."""
