"""Shared by `maintain`, `resume`, `retire` and `lease`."""
