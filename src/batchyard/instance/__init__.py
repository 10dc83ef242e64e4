"""Starts, stops and installs an instance."""
