"""Crash dumps: a crash kernel's notice is proof, and the Off waits for it and for the dump."""
