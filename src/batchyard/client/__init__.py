"""The Python API, and the typed connection that it and the `batchyard` command share."""
