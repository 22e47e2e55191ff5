"""Any source as a lazy Dask dataframe of encoded people, for use with the transformers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ppdm_dask.commands.opening import Located, dataset, read_key, settle
from ppdm_dask.encoding import Encoding
from ppdm_dask.encoding.collection import Encoded, encoded
from ppdm_dask.engine import connect
from ppdm_dask.engine.bags import Sealed, each, mapped, subtotals
from ppdm_dask.engine.p2p import exchange, unpack
from ppdm_dask.errors import reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.mechanisms import Batch, mechanism_for
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.population import PersonShuffle
from ppdm_dask.people.summarising import Joined
from ppdm_dask.publish.output import restore_types
from ppdm_dask.sources import SourceLike
from ppdm_dask.sources.blocks import conform
from ppdm_dask.summary import Array

if TYPE_CHECKING:
    from distributed import Client


@reporting_store_failures()
def read(
    source: SourceLike, job: Job | None = None, *, client: "Client | None" = None
) -> dd.DataFrame:
    """The source, filtered, summarised and encoded as a release would have it. It isn't private.

    Kinds and scales are chosen now, or taken from the job's key. Rows are read when you compute.

    Args:
        source: A path or URL, or a pandas or Dask dataframe.
        job: The settings of a release. Kept columns come along, beside the encoded ones.
        client: A Dask cluster's client, for the passes that choose. It is left open.

    Returns:
        A float64 column for each encoded one, indexed by the person's id if that is one column.

    Example:
        >>> PCA(2).fit_transform(read("orders/", Job(where="ts>=2026-01-01"))).head()
    """
    job = job or Job()
    key = Location.parse(job.key) if job.key else None
    secret, recipe = read_key(key) if key and key.exists() else (Secret.from_seed(0), None)
    with ExitStack() as stack:
        runner = stack.enter_context(connect(job.scheduler, client))
        tables = Located.locate(source, job).open(runner, stack)
        job = settle(tables, job, recipe, promises=False)
        data, chain = dataset(tables, job, secret, recipe), Chain.parse(job.method)
        batch = Batch(job, secret, secret.derive("run"), stack)
        chosen = recipe or mechanism_for(chain).choose(chain, data, batch)
        plan, encoding = chosen.plan, chosen.encoding
        index = data.person.columns if len(data.person.columns) == 1 else ()
        readers = [*encoding.columns, *(kind for table in plan.tables for kind in table.kinds)]
        data = data.typed([*index, *job.keep], readers)
        framer = _Framer(
            encoding, pa.schema(map(data.schema.field, dict.fromkeys([*index, *job.keep]))), index
        )
        if not plan.reshapes:
            names = [*encoding.sources, *framer.carried.names]
            empty = conform(pa.table({}), data.source.select(names), "")
            partitions = data.source.partitions(2 * len(encoding.names))
            rows = encoded(data.source, encoding, partitions, framer.carried.names)
            frames = subtotals(mapped(rows, framer.of_block))
            return dd.from_delayed(each(partial(framer.concatenated, empty), frames), framer(empty))
        shuffle = PersonShuffle.of(data, plan, framer.carried.names)
        cells = exchange(subtotals(shuffle.parcels(data)), shuffle.buckets)
        empty = shuffle.schema().empty_table()
        people = Sealed(partial(_people, shuffle, framer, empty))
        return cells.clear_divisions().map_partitions(people, meta=framer(empty))


@dataclass(frozen=True, repr=False)
class _Framer:
    encoding: Encoding
    carried: pa.Schema
    index: Sequence[str]

    def __call__(self, rows: pa.Table) -> pd.DataFrame:
        return self._frame(rows, self.encoding.encode(rows))

    def _frame(self, rows: pa.Table, values: Array) -> pd.DataFrame:
        names = self.encoding.names
        frame = pd.DataFrame(values, columns=names)[self.encoding.in_file_order(names)]
        for name, column in restore_types(rows, self.carried).items():
            frame[name] = pd.arrays.ArrowExtensionArray(column)
        return frame.set_index(list(self.index)) if self.index else frame

    def of_block(self, rows: Encoded) -> list[pd.DataFrame]:
        return [self._frame(rows.block.table, rows.values)]

    def of_bucket(self, _: int, joined: Joined) -> list[pd.DataFrame]:
        return [self(joined.rows)]

    def concatenated(self, empty: pa.Table, frames: list[pd.DataFrame] | None) -> pd.DataFrame:
        return pd.concat(frames or [self(empty)], ignore_index=not self.index)


def _people(
    shuffle: PersonShuffle, framer: _Framer, empty: pa.Table, cells: pd.DataFrame
) -> pd.DataFrame:
    arrived = unpack(cells)
    return framer.concatenated(empty, arrived and shuffle.receive(framer.of_bucket, *arrived))
