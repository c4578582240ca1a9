"""Fixtures that any test may use."""

import signal

import pytest

# A shell starts a background job with SIGINT ignored. The commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("tests.support")

pytest_plugins = ["tests.support.cluster"]
