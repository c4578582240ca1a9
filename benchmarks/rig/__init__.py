"""What several benchmarks need: clusters to measure on, and ways to measure them."""
