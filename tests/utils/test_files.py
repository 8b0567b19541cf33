import errno
import os

import pytest

from elmwood._utils.files import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def write(path, data=b"new"):
    with write_atomically(path) as file:
        file.write(data)


def files_beside(path):
    return {each.name: each.read_bytes() for each in path.parent.iterdir()}


def test_the_old_file_stands_until_the_new_one_is_whole(old):
    with write_atomically(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert files_beside(old) == {"out": b"new"}


def test_an_interruption_leaves_nothing_behind(old):
    with pytest.raises(KeyboardInterrupt), write_atomically(old):
        raise KeyboardInterrupt
    assert files_beside(old) == {"out": b"old"}


def test_a_full_disk_is_reported_under_the_files_own_name(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught:
        write(old)
    assert caught.value.filename == str(old)
    assert files_beside(old) == {"out": b"old"}


def test_a_missing_folder_is_reported_under_the_files_own_name(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "absent" / "out")
    assert caught.value.filename == str(tmp_path / "absent" / "out")


@posix_only
def test_links_and_permissions_survive(old):
    old.chmod(0o600)
    (link := old.with_name("link")).symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"new", 0o600)


@posix_only
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:  # noqa: PTH123
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()
