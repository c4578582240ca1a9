"""The benchmarks and the soak. docs/performance.md has their method and their figures."""
