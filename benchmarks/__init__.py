"""The benchmarks behind `make bench`. Each is a function that returns a list of `ResultRow`."""
