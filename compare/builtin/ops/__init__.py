"""`builtin:ops`: a small model for each operator, data type and typical shape."""
