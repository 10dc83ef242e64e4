"""Settings: read from files, and merged in layers."""
