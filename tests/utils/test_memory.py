import tracemalloc

import numpy as np
import psutil
import pytest

from elmwood import ELMRanker, ELMRegressor, KernelELMRegressor, PrunedELMRegressor
from elmwood._utils import memory

SPARE = 100_000_000

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux has control groups")


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lay out the files of a control group, with "LIMIT" a little above what is in use."""

    def lay_out(memberships, files):
        held = psutil.Process().memory_info()
        limit = held.rss - held.shared + SPARE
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


def test_the_pages_of_a_memory_map_are_not_counted_as_used(groups, tmp_path):
    np.save(tmp_path / "rows.npy", np.ones(SPARE // 8))
    groups("0::/", {"memory.max": "LIMIT"})
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert mapped.sum() == len(mapped)  # which brings in every page
    assert memory.available_memory() == pytest.approx(SPARE, rel=0.2)


def test_a_huge_layer_on_few_rows_is_a_small_job(wave, rng):
    X, y = wave[0][:50], wave[1][:50]
    tracemalloc.start()
    try:
        model = ELMRegressor(200_000, n_jobs=1, random_state=0).fit(X, y)
        model.predict(rng.normal(size=(256, 4)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 8 * 50 * 200_000  # a few copies of H
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("kind", [PrunedELMRegressor, ELMRanker])
def test_a_gram_matrix_of_gigabytes_is_refused_for_few_rows(kind, wave, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**12)
    with pytest.raises(ValueError, match=r"20,000 neurons.*120 rows.*Lower n_neurons"):
        kind(20_000).fit(*wave)
