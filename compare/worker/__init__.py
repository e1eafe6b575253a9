"""The program that runs a model inside a build's own Python.

It is a guest there: Python 3.9 or later, with numpy and the runtime and nothing else of ours.
"""
