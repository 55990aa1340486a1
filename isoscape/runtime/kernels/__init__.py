"""What compiled loops are made with: numba, its cache, and arithmetic that vectorises."""
