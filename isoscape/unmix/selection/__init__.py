"""Which tracers to use."""
