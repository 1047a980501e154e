"""The host side of a program: its memory and streams, its tiling, and operator projects."""
