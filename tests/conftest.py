"""Fixtures that all the tests share."""

import os
from pathlib import Path

import pytest

from evs_tools.build import Variant, build


@pytest.fixture(scope="session")
def patched_build():
    return build(Variant.PATCHED)


@pytest.fixture(scope="session")
def dpdk_build(patched_build):
    """The patched switch, for tests that need DPDK ports."""
    if not patched_build.has_dpdk:
        # Debian's own release of Open vSwitch always fits its DPDK.
        assert os.environ.get("EVS_OVS_SOURCE"), "the default build has no DPDK"
        pytest.skip("this machine's DPDK does not fit this release of Open vSwitch")
    return patched_build


@pytest.fixture(scope="session")
def stock_build():
    return build(Variant.STOCK)


@pytest.fixture(scope="session")
def sanitized_build():
    return build(Variant.SANITIZED)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real inputs, which is kept beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip(f"the real inputs are not at {path}")
    return path
