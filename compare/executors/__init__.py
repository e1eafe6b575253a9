"""Where models are measured: here, in lanes side by side, or on a cluster."""
