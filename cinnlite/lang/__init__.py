"""The language: tensors, scalar expressions, computes and reducers."""
