"""The programs in `examples/programs`, against the same in NumPy or SciPy, Numba and JAX."""
