"""Only for pickles of version 0.1, which name this package. The code is in `backends/cuda/`."""
