"""Experiments on the MuJoCo stand-ins for a real arm."""
