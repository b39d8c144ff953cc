"""From the loop IR to C, and from C to a function that Python can call."""
