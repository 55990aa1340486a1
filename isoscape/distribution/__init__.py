"""What a place predicts: its distribution, and the maps that summarise it."""
