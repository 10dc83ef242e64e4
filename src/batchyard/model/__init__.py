"""Typed data and quantities. Imports nothing else of ours."""
