"""Decides which member starts next, and where. No I/O and no clock."""
