"""Admission and the life cycle of jobs. No I/O and no clock: the time comes with each call."""
