"""Takes models apart, and writes the parts as models of their own."""
