"""Learning to see from play, without labels."""
