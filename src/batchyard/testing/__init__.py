"""Private instances for tests."""
