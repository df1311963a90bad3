"""The files that TensorFlow writes, read with no TensorFlow."""
