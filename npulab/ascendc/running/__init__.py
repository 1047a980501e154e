"""A built program while it runs: its processes, and their calls replayed on the simulator."""
