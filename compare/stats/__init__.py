"""Intervals, verdicts and the error between two outputs. Pure: no clock, files or printing."""
