"""Numbers worked out from a trace or a result. Nothing here draws."""
