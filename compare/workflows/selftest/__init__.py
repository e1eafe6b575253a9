"""`selftest`: what a machine can detect, and whether a device does what a verdict assumes."""
