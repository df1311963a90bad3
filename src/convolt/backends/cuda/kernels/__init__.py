"""Triton kernels. Each is compiled for a `Problem` and a `Tile`, and sums in float32."""
