import numpy as np
import psutil
import pytest

from elmwood import KernelELMRegressor
from elmwood._utils import memory

SPARE = 100_000_000


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lay out the files of a control group, with "LIMIT" a little above what is in use."""

    def lay_out(memberships, files):
        limit = psutil.Process().memory_info().rss + SPARE
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.replace("LIMIT", str(limit)) + "\n")
        moved = {
            controller: (tmp_path / root.relative_to("/sys/fs/cgroup"), file)
            for controller, (root, file) in memory._LIMIT_FILES.items()
        }
        monkeypatch.setattr(memory, "_LIMIT_FILES", moved)
        monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "memberships")

    return lay_out


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"memory.max": "LIMIT"}),
        ("0::/jobs/7/step", {"jobs/7/memory.max": "LIMIT", "jobs/7/step/memory.max": "max"}),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "LIMIT"}),
    ],
    ids=["container", "batch job", "version 1"],
)
def test_a_limit_below_the_hosts_refuses_a_job(groups, memberships, files):
    groups(memberships, files)
    assert memory.available_memory() == pytest.approx(SPARE, rel=0.2)
    rows = np.arange(4000.0)
    with pytest.raises(MemoryError, match=r"0\.3 GB.*0\.1 GB is available"):
        KernelELMRegressor().fit(rows[:, None], rows)


def test_no_limit_leaves_the_hosts_memory(groups):
    groups("0::/", {"memory.max": "max"})
    assert memory.available_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.2)
