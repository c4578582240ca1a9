"""The parts of `fencing uninstall`."""
