"""From influences to intervals, differences, bounds and verdicts."""
