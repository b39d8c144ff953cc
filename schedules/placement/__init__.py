"""Bounds inference: where each stage of a schedule runs, and over which region."""
