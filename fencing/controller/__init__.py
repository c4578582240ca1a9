"""The controller: pure decisions in `core`, and a thin shell that watches, stores and calls drivers."""
