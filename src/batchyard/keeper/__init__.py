"""The keeper: the small parent of one running job. Standard library only."""
