"""Judging what `fencing demo` printed."""

FENCE = [
    "FencingRequired=True",
    "FencingComplete=True",
    "tainted node.kubernetes.io/out-of-service",
    "Released",
    "new boot ID",
    "FencingComplete=False",
    "Recovered",
]


def assert_passed(done, told):
    """The demo's process succeeded, and printed each of `told`, in that order."""
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    rest = done.stdout
    for words in [*told, "Passed"]:
        _, found, rest = rest.partition(words)
        assert found, f"{words!r} is missing, or out of order, in:\n{done.stdout}"
