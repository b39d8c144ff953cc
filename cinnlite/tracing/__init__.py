"""`cl.jit`: NumPy code, run once on stand-ins that call the emitters. Start at `function.py`."""
