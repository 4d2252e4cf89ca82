"""Benchmarks. Run each from the root of a clone, as `python -m benchmarks.NAME`."""
