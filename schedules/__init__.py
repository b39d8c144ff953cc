"""Schedules, and their lowering to the loop IR."""
