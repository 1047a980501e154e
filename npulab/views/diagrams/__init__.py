"""Diagrams of memory, of matrices and of the chip, drawn as SVG."""
