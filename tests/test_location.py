import errno
import ntpath
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.arrow import HadoopFileSystem

from ppdm_dask import location
from ppdm_dask.location import Location


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_of_racing_create_only_writes_one_wins_whole(tmp_path, monkeypatch, has_hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    def write(number):
        try:
            entry.write_private(bytes([number]) * 10_000, replace=False)
        except FileExistsError:
            return False
        return True

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    entry = Location.parse(tmp_path / "new" / "ledger" / "1")
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(write, range(8)))
    assert sum(won) == 1
    assert entry.read() == bytes([won.index(True)]) * 10_000
    assert os.listdir(entry.parent.path) == ["1"]
    assert os.stat(entry.path).st_mode & 0o777 == 0o600
    entry.remove()
    assert not entry.exists()


def test_a_disks_error_is_not_absence(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    place = Location.parse(tmp_path) / "loop" / "key.json"
    for question in (place.exists, place.names, place.stamp):
        with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
            question()


def test_windows_paths(monkeypatch):
    monkeypatch.setattr(location, "os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    dest, key = Location.parse(r"C:\Data\out"), Location.parse(r"c:\data\OUT\keys\k.json")
    assert dest.contains(key)
    assert not dest.contains(Location.parse(r"C:\Data\outer"))
    assert (key.name, dest.at(r"C:\Data\.out\new").name) == ("k.json", "new")
    assert list(map(str, dest.upwards())) == ["C:/Data/out", "C:/Data"]


@pytest.mark.parametrize("root", ["http://127.0.0.1:1", "cluster://node:8020"])
def test_a_url_keeps_its_host(root):
    class Unconnected(fsspec.AbstractFileSystem):
        protocol, root_marker = "cluster", "/"
        _strip_protocol = HadoopFileSystem._strip_protocol

    fsspec.register_implementation("cluster", Unconnected, clobber=True)
    job = pickle.loads(pickle.dumps(Location.parse(f"{root}/jobs/daily.toml")))
    assert str(job.parent / "key.json") == f"{root}/jobs/key.json"
    assert all(str(place).startswith(root) for place in job.upwards())
