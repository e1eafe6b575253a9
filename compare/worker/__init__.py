"""The program that runs a model inside a build's own Python.

It may rely only on Python 3.9 or later, numpy and the runtime, and not on the rest of compare.
"""
