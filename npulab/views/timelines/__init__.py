"""A lane for each pipe along an axis of time."""
