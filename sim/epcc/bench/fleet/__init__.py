"""Many real-time robots against real servers."""
