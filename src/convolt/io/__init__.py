"""Reading and writing files: atomic writes, text, pictures, Protocol Buffers and checkpoints."""
