"""Which conclusions survive the choice of tracers and model."""
