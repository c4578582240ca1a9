"""What we observe: which nodes are unhealthy, and what their devices read."""
