"""The server: sockets, identity, group commit and timers around the engine."""
