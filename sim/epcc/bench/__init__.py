"""Scoring, baselines and benchmarks."""
