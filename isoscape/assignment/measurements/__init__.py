"""What was measured: the specimens, their errors, and how a tissue differs from its map."""
