import pytest

from evs_tools.frames import pcap
from evs_tools.scan import scan
from ryu_app.patterns.files import read_set


@pytest.fixture(scope="session")
def run_scan(tmp_path_factory):
    """Returns the IDs that hit each frame, and the totals. Takes signatures or a file's text."""
    capture = tmp_path_factory.mktemp("scan") / "capture"

    def run(signatures, frames):
        if isinstance(signatures, str):
            signatures = read_set(signatures.encode()).signatures
        capture.write_bytes(pcap(frames))
        ids = [[] for _ in frames]
        report = scan(
            signatures,
            [capture],
            lambda hit: ids[hit.packet - 1].extend(s.id for s in hit.signatures),
            sanitize=True,
        )
        assert not report.damage
        return ids, report.totals

    return run
