"""Graphs of tensors: rewritten by passes, laid out in memory, and run."""
