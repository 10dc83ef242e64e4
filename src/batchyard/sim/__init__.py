"""Replays a trace, or an instance's history, through the engine on a virtual clock."""
