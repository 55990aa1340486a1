"""River isoscapes: each reach is a mixture of all that flows into it."""
