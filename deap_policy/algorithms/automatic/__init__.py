"""The default search, which chooses its own settings from what it measures."""
