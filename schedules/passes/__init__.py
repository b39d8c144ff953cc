"""The passes of lowering. Each takes loop IR and gives loop IR; `lower` has their order."""
