"""What answers to the reader: controls, steps, questions and progress bars."""
