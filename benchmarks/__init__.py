"""Benchmarks. Each module has `rows()`; `python -m benchmarks` runs them all."""
