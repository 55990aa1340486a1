"""Figures: their layout, their colours, maps, and the one way to save them."""
