"""Runs graphs: the executor with its variables and caches, and `Network`."""
