"""The compiled samplers. `isoscape.unmix.sampling` picks the one that suits a model."""
