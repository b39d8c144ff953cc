"""A `for` loop is traced once, with a symbolic counter.

That is right only if the trip leaves Python's variables as it found them, but for the values of
those that are carried. Where it does not, the trace learns something of the loop's `Site` and
starts again: to carry a variable, to peel a trip, to trace several as one, or to unroll.

    iteration.py   the trips of one loop; items.py: what it runs over
    variables.py   all that a body could change, by paths
    carrying.py    how a variable that changes goes from trip to trip
    lists.py       a list that a loop appends to
"""
