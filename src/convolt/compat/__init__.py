"""What the front ends for other frameworks share."""
