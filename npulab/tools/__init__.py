"""Tools for a kernel of your own: the debugger, the tuner and the translator."""
