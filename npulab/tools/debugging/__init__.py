"""A debugger with values. It gets them by running again, so ordinary runs pay nothing."""
