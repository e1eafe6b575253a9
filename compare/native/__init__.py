"""Samples the builds' native code with perf, and sums the time by function."""
