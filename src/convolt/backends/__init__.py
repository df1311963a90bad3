"""Backends compile nodes with known shapes to instructions for one kind of device."""
