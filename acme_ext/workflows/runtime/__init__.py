"""What any job needs while it runs: its folder, curves, progress, threads, stopping and Ray."""
