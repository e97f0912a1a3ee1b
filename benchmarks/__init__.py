"""Measurements of speed, beside the peers. `python -m benchmarks.run --help` lists them."""
