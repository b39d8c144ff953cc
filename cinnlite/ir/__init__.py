"""The two levels of IR, the graph of stages and the loop IR, over one set of expressions."""
