"""The high-level Matmul and the search for its tiling. docs/matmul.md describes them."""
