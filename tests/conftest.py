"""Fixtures that any test may use."""

import pytest

pytest.register_assert_rewrite("tests.support")

pytest_plugins = ["tests.support.cluster"]
