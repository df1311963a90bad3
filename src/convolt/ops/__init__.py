"""Ops, one file per family. An op's shape rule and its kernel stand together."""
