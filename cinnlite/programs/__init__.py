"""A graph with updates or long loops, cut into definitions that run in turn. See `program.py`."""
