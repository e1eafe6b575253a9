"""Traces a fault into the model: to its node, to a small cut, and to a cure."""
