"""Recordings: episodes in memory, and one reader a format."""
