"""Calling an operator, with or without the values of its arrays, and judging what it does."""
