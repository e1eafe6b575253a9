"""One side of one model, run by our worker or by a vendor's tool."""
