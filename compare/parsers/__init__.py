"""Pure functions that parse logs and profiles into readings and node times."""
