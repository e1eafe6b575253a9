"""Processes, turn-taking and stopping."""
