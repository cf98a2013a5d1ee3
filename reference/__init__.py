"""Plain models, written apart from the package, that tests and benchmarks compare it with."""
