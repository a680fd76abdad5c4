"""Top-K, neighbours, linear solvers and threads."""
