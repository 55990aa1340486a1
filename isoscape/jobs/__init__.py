"""Long jobs over a grid: chunks that are kept, on threads or a cluster, published when whole."""
