"""Fitting pictures to a network, and turning its outputs into boxes."""
