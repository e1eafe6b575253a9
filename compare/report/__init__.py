"""One renderer a format. They read a Comparison, and decide nothing."""
