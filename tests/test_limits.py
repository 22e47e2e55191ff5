"""Awkward sizes, scaled down. `jobs/benchmarks/speed.py shapes` runs them at full size."""

import numpy as np
import pyarrow as pa
import pytest

from ppdm_dask import InputError, Job, inspect, release
from ppdm_dask.columns import sketches
from ppdm_dask.columns.kinds import Category
from ppdm_dask.columns.profile import Profiler
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.person import Census, Person
from tests.support.lakes import write
from tests.support.processes import peak_bytes
from tests.support.sources import open_source
from tests.support.tables import anyway, blobs, grouped, named, read, save, smallest_crowd

pytestmark = pytest.mark.judging("brief")


@pytest.mark.judging("none")
def test_tiny_files_are_packed(people, tmp_path, out):
    source = save(tmp_path / "source", people, 600)
    assert release(source, out, grouped()).rows == 6_000
    with open_source(source) as lake:
        assert len(lake.partitions()) == 3


def test_a_big_row_group_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 20_000)
    write(tmp_path, [pa.table(named(blobs(2_000_000, 4)))], row_group_size=2_000_000)
    before = pa.total_allocated_bytes()
    with open_source(tmp_path) as lake:
        held = lake.reduce("Reading", lake.schema.names, lambda _: [pa.total_allocated_bytes()])
    assert len(held) == 100
    assert max(held) - before < 64e6 / 4


def test_long_kept_text_makes_smaller_blocks(tmp_path, out, monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_BYTES", 2**20)
    source = save(tmp_path / "source", {**named(blobs(4_000)), "note": ["x" * 2_000] * 4_000})
    release(source, out, anyway(keep="note"))
    assert max(len(read(part)) for part in out.glob("part-*")) * 2_000 <= 2**20


def test_500_columns(tmp_path, out):
    release(save(tmp_path / "source", named(blobs(600, 500))), out, grouped(person="none"))
    assert read(out).shape == (600, 500)
    assert smallest_crowd(out) >= 20


def test_counts_of_text_stay_bounded_and_keep_the_common_values(tmp_path, out, monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 50_000)
    values = np.where(
        np.arange(400_000) % 4, np.char.add("v", np.arange(400_000).astype(str)), "common"
    )
    source = save(tmp_path / "source", {"text": values})
    with open_source(source) as lake:
        rows = Person((), Secret()).hashes
        census = Census.take(lake, Person(("text",), Secret()))
        profile = lake.reduce("Profiling", ["text"], Profiler([Category(name="text")], people=rows))
    assert len(profile.commonest["text"].counts) == sketches.COMMONEST_VALUES
    assert census.people == pytest.approx(300_001, rel=0.03)
    release(source, out, anyway("noise", sample=500))
    assert list(read(out)) == ["text=common", "text=(other)"]


# `patch` fails if its constant has moved.
SMALL_STEPS = """
import dask
from unittest.mock import patch
patch("ppdm_dask.sources.blocks.BLOCK_ROWS", 50_000).start()
patch("ppdm_dask.engine.buckets.BUCKET_BYTES", 2_000_000).start()
patch("ppdm_dask.privacy.curator.MOST_PEOPLE", 15_000).start()
patch("ppdm_dask.planning.planner.PLANNING_PEOPLE", 5_000).start()
dask.config.set(num_workers=1)  # Or luck decides which peaks meet.
"""


@pytest.fixture(scope="module")
def growing(tmp_path_factory):
    """Lakes of 200,000 and 4 million rows, whose people have ten rows each."""
    folder, lakes = tmp_path_factory.mktemp("growing"), []
    for rows in (200_000, 4_000_000):
        table = {**named(blobs(rows, 4)), "user_id": np.arange(rows) % (rows // 10)}
        lakes.append(save(folder / str(rows), table, rows // 100_000))
    return lakes


@pytest.mark.parametrize(
    "options",
    [
        "--method svd+shear --person none",
        "--method microaggregate+rotate --person none",
        "--method svd --summarise auto",
        "--method synthesize",
    ],
)
@pytest.mark.slow
def test_memory_does_not_grow_with_rows(growing, tmp_path, options):
    """As the system counts it, with Arrow's. The larger lake's rows would take 160 MB."""
    settings = [*options.split(), "--max-risk", 1, "--sample", 2_000, "--clusters", 2]
    small, large = (
        peak_bytes("release", lake, tmp_path / lake.name, *settings, before=SMALL_STEPS)
        for lake in growing
    )
    assert large - small < 40e6


def test_past_the_limits(tmp_path, out):
    with pytest.raises(InputError, match="limit is 5,000"):
        inspect(save(tmp_path / "a", named(np.zeros((1, 5_001)))))
    with pytest.raises(InputError, match="limit is 2,000"):
        release(save(tmp_path / "b", named(np.zeros((1, 2_001)))), out, Job(person="none"))
    categories = {f"c{j}": np.char.add("v", (np.arange(620) % 31).astype(str)) for j in range(70)}
    with pytest.raises(InputError, match=r"2,170 numbers.*--categories ordinal"):
        release(save(tmp_path / "c", categories), out, grouped(person="none"))
    with pytest.raises(InputError, match="sample"):
        grouped(sample=10**7)
