"""Formulas beside loops that are written by hand, and derived gradients beside written ones."""
