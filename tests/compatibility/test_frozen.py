"""The model files that a release wrote are never edited or removed."""

from hashlib import sha256

import pytest
from model_records import FIXTURES

# Each release adds a list of checksums, and that list's own checksum here.
RELEASES = {
    "0.1.0": "aaa97ad0871fa117b42f9a38714eb4f78fdc36ccd465a07bd5310fcd2d5923e0",
    "aaba9a7": "5030fc3d0b957fa2f87650212324b6f86141aed0e72ac00b15a032bb3f2255cf",
    "0.2.0": "01f0528da42a80f62db9f206de84aa7667ccd186ad87ebda5308d7f899f9181b",
}


def checksum(name):
    return sha256((FIXTURES / name).read_bytes()).hexdigest()


@pytest.mark.parametrize("release", RELEASES)
def test_released_files_are_as_they_were(release):
    listing = f"release-{release}.sha256"
    assert checksum(listing) == RELEASES[release]
    pinned = dict(line.split()[::-1] for line in (FIXTURES / listing).read_text().splitlines())
    pinned = {name: value for name, value in pinned.items() if name.startswith("format")}
    assert len(pinned) > 100
    assert {name: checksum(name) for name in pinned} == pinned
