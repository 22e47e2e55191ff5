"""What we wrote is checked when it is read again."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, cluster, link, release
from tests.support.tables import anyway

pytestmark = pytest.mark.judging("none")


@pytest.fixture(scope="module")
def written(tmp_path_factory, lake):
    root = tmp_path_factory.mktemp("written")
    job = anyway(keep="region", sample=200, pseudonym="customer_id", key=root / "key.json")
    release(lake, root / "release", job)
    cluster(root / "release", root / "labels", 2)
    return root


def flip_a_bit(part):
    """Near the end of the last column's values."""
    group, data = pq.read_metadata(part).row_group(0), bytearray(part.read_bytes())
    sizes = [group.column(at).total_compressed_size for at in range(group.num_columns)]
    data[sum(sizes) - 7] ^= 1
    part.write_bytes(data)


def drop_a_row(part):
    pq.write_table(pq.read_table(part)[1:], part)


def truncate(part):
    part.write_bytes(part.read_bytes()[:-20])


def duplicate(part):
    shutil.copy(part, part.with_name("part-0.parquet"))


def remove(part):
    part.unlink()


@pytest.mark.parametrize("damage", [flip_a_bit, drop_a_row])
def test_a_damaged_release_is_not_clustered(written, tmp_path, out, damage):
    part = min(shutil.copytree(written / "release", tmp_path / "copy").glob("part-*"))
    damage(part)
    with pytest.raises(InputError, match=f"{part.name}.*damaged"):
        cluster(part.parent, out, 2)


@pytest.mark.parametrize("damage", [flip_a_bit, drop_a_row, truncate, duplicate, remove])
def test_damaged_labels_are_not_linked(written, lake, tmp_path, out, damage):
    copy = shutil.copytree(written / "labels", tmp_path / "copy")
    damage(min(copy.glob("part-*")))
    with pytest.raises(InputError, match=r"damaged|not a whole set of labels"):
        link(lake, copy, out, written / "key.json")


@pytest.mark.parametrize("place", [".", "mine/labels.parquet", "mine/*.parquet", "mine"])
def test_hidden_files_and_what_we_did_not_write_pass(written, lake, tmp_path, out, place):
    copy = shutil.copytree(written / "labels", tmp_path / "copy")
    (copy / ".DS_Store").touch()
    (tmp_path / "mine").mkdir()
    pq.write_table(pq.read_table(copy), tmp_path / "mine" / "labels.parquet")
    labels = copy if place == "." else tmp_path / place
    assert link(lake, labels, out, written / "key.json").rows == 6_000


@pytest.mark.parametrize(("was", "now"), [("private", "keep"), ("keep", "private")])
def test_edited_roles_are_bad_input(written, tmp_path, out, was, now):
    file = shutil.copytree(written / "release", tmp_path / "copy") / "_ppdm.json"
    manifest = json.loads(file.read_text())
    manifest["columns"] = {n: now if r == was else r for n, r in manifest["columns"].items()}
    file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="roles"):
        cluster(file.parent, out, 2)
