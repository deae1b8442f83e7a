"""From stored episodes to tables, findings, plots and clips."""
