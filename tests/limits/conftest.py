import pytest

pytest.register_assert_rewrite(
    *(f"tests.limits.{name}" for name in ("lab", "patterns", "rules", "tools", "traffic"))
)
