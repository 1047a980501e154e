"""From Ascend C to a program: preprocess, compile to LLVM IR, check, instrument and link."""
