"""The deterministic simulation: the product's real decisions, on a virtual clock, in a modelled cluster.

`model` is the world, `rules` judges it by the model's truth, and `seeds` turns a number into a schedule of faults.
"""
