"""Control flow: a loop's body is traced once, with a symbolic counter, and both arms of a branch.

That is right only if each path leaves Python's variables as it found them, but for the values of
those that are carried or merged. Where it does not, the trace learns something of the statement's
`Site` and starts again: to carry a variable, to peel a trip, to trace several as one, or to unroll.

    iteration.py   the trips of one `for` or `while`; items.py: what a `for` runs over
    branches.py    an `if` on data; scopes.py: where `break`, `continue` and `return` go
    variables.py   all that a body could change, by paths; values.py: a variable's one class
    carrying.py    how a variable goes from trip to trip; merging.py: and from several paths to one
    lists.py       a list that each trip appends to; stacks.py: one whose length data decides
"""
