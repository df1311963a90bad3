"""Steps: the native kernels on strided places, recorded once and then run many times."""
