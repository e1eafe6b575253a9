"""Creates the environments of builds, and identifies their contents."""
