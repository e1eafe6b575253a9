"""The plain data that every layer shares: what to run, what was measured, what it means."""
