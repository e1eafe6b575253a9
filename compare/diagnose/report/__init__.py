"""What `repro` writes and prints."""
