"""A finished build, read back."""
