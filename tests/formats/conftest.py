from tests.queries.conftest import rig  # noqa: F401
