"""Trends over many runs: `compare-perf history`."""
