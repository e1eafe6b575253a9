"""Per-node diffs: which nodes do the same work on both sides, and what changed in them."""
