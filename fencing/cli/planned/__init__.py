"""Shared by `maintain`, `resume`, `reboot`, `drill`, `retire` and `lease`."""
