"""Real processes and plain observers, for tests and benchmarks. Nothing here imports pytest."""
