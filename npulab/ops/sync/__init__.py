"""Ordering: flags and barriers between pipes, and between cores."""
