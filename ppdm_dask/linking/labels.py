"""What all ways of linking share: reading an analyst's labels, and writing people's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import plain, value_type
from ppdm_dask.columns import names
from ppdm_dask.columns.kinds import Kind
from ppdm_dask.columns.values import family_of
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.linking.portraits import ClusterTotals, total_by_cluster
from ppdm_dask.location import Location
from ppdm_dask.people.person import Person
from ppdm_dask.people.views import typed
from ppdm_dask.publish.output import Parts, restore_types, write_part
from ppdm_dask.sources import Block, Table
from ppdm_dask.summary import Array

LABEL = "cluster"
_NUMERIC_LABELS = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_floating)


@dataclass(frozen=True, repr=False)
class Labels:
    table: Table
    columns: list[str]  # The pseudonym, and then the label.

    @classmethod
    def of(cls, table: Table, pseudonym: str, given: str | None) -> Labels:
        if pseudonym not in table.schema.names:
            raise InputError(f"The labels lack the pseudonym column {pseudonym!r}. Carry it over.")
        others = [name for name in table.schema.names if name != pseudonym]
        likely = [name for name in others if not names.is_index(name)]
        name = given or (likely[0] if len(likely) == 1 else LABEL)
        if name not in others:
            raise InputError(
                f"{unknown('label column', name, others)} Name it with --label-column."
            )
        table = typed(table, [name])
        kind = value_type(table.schema.field(name).type)
        if family_of(kind) != "text" and not any(test(kind) for test in _NUMERIC_LABELS):
            raise InputError(f"The label column {name!r} is {kind}. Use whole numbers or text.")
        return cls(table, [pseudonym, name])


def labelled_rows(block: Block) -> pa.Table:
    """Of a block of labels, the rows that have both a pseudonym and a label."""
    table = plain(block.table).drop_null()
    if pa.types.is_floating(table.column(1).type):
        table = table.filter(~np.isnan(table.column(1).to_numpy()))
        if not all(map(float.is_integer, np.unique(table.column(1).to_numpy()).tolist())):
            raise InputError("The labels aren't whole numbers. Check --label-column.")
    return table


def one_label_each(labels: pa.Table) -> tuple[pa.Table, int]:
    """For each value of the other columns, the commonest label; and how many had more than one."""
    keys = [name for name in labels.column_names if name != LABEL]
    if np.diff(np.sort(labels[keys[0]].to_numpy())).all():
        return labels, 0
    votes = labels.group_by([*keys, LABEL], use_threads=False).aggregate([([], "count_all")])
    votes = votes.sort_by([("count_all", "descending"), (LABEL, "ascending")])
    chosen = votes.group_by(keys, use_threads=False).aggregate([(LABEL, "first"), (LABEL, "count")])
    conflicts = int((chosen[f"{LABEL}_count"].to_numpy() > 1).sum())
    return chosen.select([*keys, f"{LABEL}_first"]).rename_columns([*keys, LABEL]), conflicts


class Linked(NamedTuple):
    parts: Parts | None = None
    clusters: dict[Any, ClusterTotals] | None = None
    rows: int = 0  # That were looked at: the source's, or one for each person.
    strangers: int = 0  # Labels that belong to nobody in the source, or to no batch of the key.
    conflicts: int = 0  # Pseudonyms with more than one label, which got their commonest.
    unmatched: Any = 0  # For each table, the people that it lacks.
    day: int = 0  # That recency counted back from.


@dataclass(frozen=True)
class Segment:
    cluster: Any
    labelled: int  # The release's rows that the analyst gave this label.
    people: int
    agreement: float | None  # On its held-out rows. None if it had too few to learn from.


class Learning(NamedTuple):
    """How well a rule was learned. Nothing is, where labels come back by pseudonym."""

    agreement: float | None = None
    depends_on: Sequence[str] = ()
    segments: Sequence[Segment] = ()
    changed: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Linker:
    """Writes people's labels, and adds up what describes each cluster."""

    identifiers: pa.Schema
    described: Sequence[Kind]
    folder: Location
    run_id: str = field(repr=False)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.identifiers.names, *(k.name for k in self.described)]))

    def is_by(self, person: Person) -> bool:
        """Whether what it writes are people's ids, and not those of their rows."""
        return tuple(self.identifiers.names) == person.columns

    def write(self, number: int, rows: pa.Table, labels: pa.ChunkedArray, people: Array) -> Linked:
        """`number` tells this file from the others."""
        if not len(rows):
            return Linked()
        table = pa.table(restore_types(rows, self.identifiers) | {LABEL: labels})
        tag = f"{number:016x}{self.run_id[:12]}"
        # Dense floats are written with no room for a null, which a part of an id may be.
        dense = [f.name for f in self.identifiers if not pa.types.is_floating(f.type)]
        parts = write_part(self.folder, tag, table, dense)
        return Linked(parts, total_by_cluster(rows, self.described, labels, people))


def no_labels() -> InputError:
    return InputError("No row of the labels has both a pseudonym and a label.")
