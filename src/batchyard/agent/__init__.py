"""One agent for each node: it hands runs to keepers, watches them, and reports."""
