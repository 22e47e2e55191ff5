"""Row groups that are wide, and longer than a block."""

import numpy as np
import pyarrow as pa
import pytest

from ppdm_dask import InputError, Job, inspect, release
from ppdm_dask.arrow import plain
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.person import Person
from ppdm_dask.people.sample import Glance, Sample, take_sample
from tests.support.lakes import write
from tests.support.sources import open_source
from tests.support.tables import anyway, blobs, named

pytestmark = pytest.mark.judging("none")

ROWS = 6_000


@pytest.fixture(autouse=True)
def _short_blocks(monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_BYTES", 2**19)


@pytest.fixture(scope="module")
def wide():
    numbers = named(blobs(ROWS, 130))
    numbers["x120"] = pa.array(numbers["x120"], mask=np.arange(ROWS) % 10 == 0)
    text = {"plan": [f"plan {n % 3}" for n in range(ROWS)]}
    return pa.table(numbers | text | {"customer_id": [f"C{n}" * 40 for n in range(ROWS)]})


def test_whole_rows_come_back_together(wide, tmp_path):
    lacking = wide.column_names[96:128]
    write(tmp_path, [wide, wide.drop_columns(lacking)])
    with open_source(tmp_path) as lake:
        blocks = lake.reduce("Reading", wide.column_names, lambda block: [plain(block.table)])
    assert len(blocks) > 10
    expected = pa.concat_tables([wide, wide.drop_columns(lacking)], promote_options="default")
    assert pa.concat_tables(blocks) == expected


@pytest.mark.parametrize("held", [2**27, 100])
def test_the_sample_is_the_same_whether_or_not_it_is_held(wide, tmp_path, monkeypatch, held):
    monkeypatch.setattr("ppdm_dask.people.sample.HELD_BYTES", held)
    write(tmp_path, [wide[:4_000], wide[4_000:]])
    person, columns = Person(("customer_id",), Secret()), wide.column_names[:-1]
    with open_source(tmp_path, "plan!=plan 1") as lake:
        drawn, glance, cells = take_sample(
            lake,
            Glance(person, columns),
            lambda block: person.hashes(block) % 4 == 0,
            lambda block: len(block.table) * block.table.num_columns,
        )
        sample = Sample.of_all_rows(drawn, columns, person)
    assert cells == 4_000 * 132
    wanted = (person.identify(wide)[0] % 4 == 0) & (np.arange(ROWS) % 3 != 1)
    assert plain(sample.rows) == wide.filter(wanted)
    assert sorted(glance.people) == sorted(sample.people)


def test_every_column_is_checked_and_digested(wide, tmp_path, out):
    wide = wide.select(range(95, 132))

    def changed(value):
        column = np.append(wide["x129"].to_numpy()[:-1], value)
        return wide.set_column(wide.column_names.index("x129"), "x129", [column])

    source, job = (
        tmp_path / "source",
        Job(key=tmp_path / "key.json", epsilon=4, clusters=2, overwrite=True),
    )
    write(source, [wide])
    assert {c.name: c.missing for c in inspect(source).columns}["x120"] == 600
    release(source, out, job)
    assert release(source, out, job).privacy.replayed
    write(source, [changed(0.5)])
    assert not release(source, out, job).privacy.replayed
    write(source, [changed(np.inf)])
    with pytest.raises(InputError, match="'x129'"):
        release(source, out, anyway(overwrite=True))


def test_a_dotted_name_leaves_a_struct_whole(wide, tmp_path):
    table = wide.add_column(0, "s", [[{"p": n, "q": -n} for n in range(ROWS)]])
    table = table.append_column("s.p", wide["x0"])
    write(tmp_path, [table])
    with open_source(tmp_path) as lake:
        blocks = lake.reduce("Reading", table.column_names, lambda block: [plain(block.table)])
    assert pa.concat_tables(blocks) == table


def test_long_text_stays_within_a_block(tmp_path):
    flags = {f"x{j}": np.zeros(3_000, np.int8) for j in range(200)}
    write(tmp_path, [pa.table(flags | {"note": [f"{n:1000}" for n in range(3_000)]})])
    with open_source(tmp_path) as lake:
        sizes = lake.reduce("Reading", ["note"], lambda block: [block.table.nbytes])
    assert max(sizes) <= 2**19
