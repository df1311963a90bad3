"""Reading and writing files: atomic writes, text, pictures, Protocol Buffers and checkpoints."""

import os

PathLike = str | os.PathLike[str]
