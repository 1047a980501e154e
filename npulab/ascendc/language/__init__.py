"""What Ascend C declares: its names, its signatures, and the C++ that is made of them."""
