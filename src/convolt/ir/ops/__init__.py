"""Ops, one file per family. An op is a shape rule, a gradient, and at most a NumPy reference."""
