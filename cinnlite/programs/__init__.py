"""Passes from a traced graph to a program.

graph.py      what is asked of the traced stages
loops.py      closes a traced loop; raising.py: its independent trips become stages
assembly.py   the way through the rest
whole.py      a graph that is one step, and cuts.py: where a long one is cut
steps.py      when each stage is computed, and overlap.py: what an update must not read
forms.py      which steps are alike, and segments.py: the definition that those share
slots.py      where each value is kept
skewing.py    which steps can take turns on rows in the cache, and strips.py: a step on a few rows
"""
