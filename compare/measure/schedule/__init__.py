"""When each process runs: pairs, turns, slices and CPUs."""
