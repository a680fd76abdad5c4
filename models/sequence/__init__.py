"""`sasrec`: a causal transformer over a history, whose item vectors draw on the graph."""
