"""The ways to fence a node. `method` is their interface, and `reconcilers.METHODS` lists them."""
