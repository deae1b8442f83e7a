"""Running a real arm: drivers, a servo loop that keeps to the user's limits, cycles and play. Not safety-rated."""
