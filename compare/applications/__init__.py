"""Looks inside a user's application: the parts of a function, and the recording of a program."""
