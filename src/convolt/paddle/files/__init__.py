"""The files that Paddle 1 and 2 write, read with no Paddle."""
