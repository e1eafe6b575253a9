"""The workload of a language model: a pass over a prompt, then one token at a time."""
