"""Lowers nodes to buffers and to instructions of the native core."""
