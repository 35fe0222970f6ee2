"""Compiled kernels on flat arrays: rates, derivatives, fits and sampling. No names and no files."""
