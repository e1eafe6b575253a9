"""The built-in language model, in each format that a runtime reads."""
