"""The caller's end of tasks in a running job. The relay becomes this. Standard library only."""
