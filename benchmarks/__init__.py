"""Measures compare-perf itself, beside its peers. docs/benchmarks.md has the figures."""
