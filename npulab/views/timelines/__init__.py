"""A lane for each pipe along an axis of time: as a still picture, and as a widget."""
