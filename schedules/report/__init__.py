"""Schedules and programs as text for people.

explain.py   what `explain()` gives: the program's loops, its stages, and what stays scalar
nests.py     the loop nest of one step
formulas.py  an expression, in a few lines of Python
paths.py     whether each stage became vector code, and why not
"""
