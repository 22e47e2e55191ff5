"""The owner's side again: labels back to real identifiers, and clusters in real units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import plain, value_type
from ppdm_dask.columns.kinds import kind_of
from ppdm_dask.commands.cluster import LABEL
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.commands.portraits import Sitting, sittings
from ppdm_dask.engine import connect
from ppdm_dask.engine.buckets import buckets_for, deal
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.job import Job
from ppdm_dask.key import Key
from ppdm_dask.keys.pseudonyms import Pseudonyms
from ppdm_dask.location import Location, PathLike
from ppdm_dask.publish import staging_for
from ppdm_dask.publish.output import Parts, restore_types, write_part
from ppdm_dask.report.model import Linkage
from ppdm_dask.sources import Block, locate
from ppdm_dask.sources.table import Partition
from ppdm_dask.summary import Array

if TYPE_CHECKING:
    from distributed import Client

HASH = ["high", "low"]
_NUMERIC_LABELS = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_floating)

Parcel = dict[str, list[pa.Table]]


def link(
    source: PathLike,
    labels: PathLike,
    out: PathLike,
    key: PathLike,
    *,
    label_column: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    client: "Client | None" = None,
) -> Linkage:
    """Write each labelled source row's identifier and `cluster` to `out`, and describe clusters.

    `labels` is any Parquet data with the release's pseudonym and a column of labels.
    """
    people, labelled = (locate(path) for path in (source, labels))
    target = Location.parse(out)
    if report and not str(report).lower().endswith(".json"):
        raise InputError("The report of link should end in .json.")
    files = OwnerFiles.of(Job(key=key, report=report or ()), target, people, labelled)
    staging = staging_for(target, "linked labels", overwrite, people, labelled)
    fitted = Key.read(Location.parse(key))
    if (identifier := fitted.pseudonym) is None:
        raise InputError("This key's releases have no pseudonym. Release again with --pseudonym.")
    if identifier == LABEL:
        raise InputError(f"The identifier is named {LABEL!r}, as the labels will be. Rename it.")

    with (
        connect(scheduler, client) as runner,
        people.open(runner) as lake,
        labelled.open(runner) as label_lake,
        staging.open(runner) as folder,
    ):
        if identifier not in lake.schema.names:
            raise InputError(f"The source lacks the column {identifier!r}. Check the path.")
        label = _label_column(label_lake.schema, identifier, label_column)
        released = [*fitted.encoding.sources, *fitted.keep]
        columns = lake.select(name for name in released if name in lake.schema.names)
        described = [field.name for field in columns if kind_of(field.type) != "other"]
        sides = [(lake, 64 + 8 * len(described)), (label_lake, 32)]  # With their bytes a row.
        buckets = buckets_for(sum(each.rows * size for each, size in sides))
        join = Join(
            Pseudonyms.of(fitted.secret), lake.select([identifier]), buckets, folder, staging.run_id
        )
        readers = (
            lake.reader([identifier, *described], join.send_people),
            label_lake.reader([identifier, label], join.send_labels),
        )
        tasks = [
            (side, partition)
            for side, (each, size) in enumerate(sides)
            for partition in each.partitions(held_per_row=size)
        ]
        joined = runner.shuffle("Linking", partial(_send, readers), tasks, join.receive, buckets)
        if not joined or not (joined.parts or joined.strangers):
            raise InputError("No row of the labels has both a pseudonym and a label.")
        if not joined.parts:
            raise InputError(
                "No pseudonym in the labels belongs to anyone in the source. "
                "Check that the key and the source are the ones that made the release."
            )
        lake.check_unchanged()
        label_lake.check_unchanged()
        staging.seal({identifier: "identifier", LABEL: "cluster"}, joined.parts)
        staging.publish()

    clusters = [joined.clusters[name].portrait(name, columns) for name in sorted(joined.clusters)]
    linked = sum(portrait.size for portrait in clusters)
    linkage = Linkage(linked, lake.rows - linked, joined.strangers, joined.conflicts, clusters)
    save(dict.fromkeys(files.reports, linkage.to_json()), "The labels were linked")
    return linkage


def _label_column(schema: pa.Schema, identifier: str, given: str | None) -> str:
    others = [name for name in schema.names if name != identifier]
    name = given or (others[0] if len(others) == 1 else LABEL)
    if identifier not in schema.names:
        raise InputError(f"The labels lack the pseudonym column {identifier!r}. Carry it over.")
    if name not in others:
        raise InputError(f"{unknown('label column', name, others)} Name it with --label-column.")
    kind = value_type(schema.field(name).type)
    if kind_of(kind) != "category" and not any(test(kind) for test in _NUMERIC_LABELS):
        raise InputError(f"The label column {name!r} is {kind}. Use whole numbers or text.")
    return name


def _send(readers: tuple[Callable[[Partition], Any], ...], task: tuple[int, Partition]) -> Any:
    side, partition = task
    return readers[side](partition)


class Joined(NamedTuple):
    parts: Parts
    clusters: dict[Any, Sitting]
    strangers: int  # Labelled people who aren't in the source.
    conflicts: int  # People with more than one label, who got their commonest.


@dataclass(frozen=True, repr=False)
class Join:
    """Both sides go to buckets by the identifier's keyed hash, and meet there."""

    pseudonyms: Pseudonyms
    identifier: pa.Schema
    buckets: int
    folder: Location
    run_id: str

    def send_people(self, block: Block) -> dict[int, Parcel]:
        table = block.table
        if table.column(0).null_count:
            table = table.filter(table.column(0).is_valid())
        return self._deal("people", self.pseudonyms.hashes(table.column(0)), plain(table))

    def send_labels(self, block: Block) -> dict[int, Parcel]:
        table = plain(block.table).drop_null()
        if pa.types.is_floating(table.column(1).type):
            table = table.filter(~np.isnan(table.column(1).to_numpy()))
            if not all(map(float.is_integer, np.unique(table.column(1).to_numpy()).tolist())):
                raise InputError("The labels aren't whole numbers. Check --label-column.")
        hashes = self.pseudonyms.open(table.column(0)) if table else np.zeros((0, 2), np.uint64)
        return self._deal("labels", hashes, table.select([1]))

    def receive(self, bucket: int, parcel: Parcel) -> Joined:
        if "labels" not in parcel:
            return Joined({}, {}, 0, 0)
        labels = pa.concat_tables(parcel["labels"])
        labels, conflicts = _one_label_each(labels.rename_columns([*HASH, LABEL]))
        if "people" not in parcel:
            return Joined({}, {}, len(labels), conflicts)
        people = pa.concat_tables(parcel["people"])
        left = (
            people.select([0, 1])
            .rename_columns(HASH)
            .append_column("row", [np.arange(len(people))])
        )
        right = labels.append_column("match", [np.arange(len(labels))])
        matches = left.join(right, HASH, join_type="inner", use_threads=False).sort_by("row")
        found = np.bincount(matches["match"].to_numpy(), minlength=len(labels)) > 0
        if not matches:
            return Joined({}, {}, len(labels), conflicts)
        rows = people.select(range(2, people.num_columns)).take(matches["row"])
        table = pa.table(restore_types(rows, self.identifier) | {LABEL: matches[LABEL]})
        parts = write_part(
            self.folder, f"{bucket:06d}{self.run_id[:12]}", table, dense=self.identifier.names
        )
        clusters = sittings(rows.remove_column(0), matches[LABEL])
        return Joined(parts, clusters, int((~found).sum()), conflicts)

    def _deal(self, side: str, hashes: Array, table: pa.Table) -> dict[int, Parcel]:
        keyed = pa.table([*hashes.T.copy(), *table.columns], [*HASH, *table.column_names])
        dealt = deal(keyed, (hashes[:, 0] % self.buckets).astype(np.intp), self.buckets)
        return {bucket: {side: tables} for bucket, tables in dealt.items()}


def _one_label_each(labels: pa.Table) -> tuple[pa.Table, int]:
    """Each person's commonest label, and how many people had more than one."""
    if np.diff(np.sort(labels["high"].to_numpy())).all():
        return labels, 0
    votes = labels.group_by([*HASH, LABEL], use_threads=False).aggregate([([], "count_all")])
    votes = votes.sort_by([("count_all", "descending"), (LABEL, "ascending")])
    chosen = votes.group_by(HASH, use_threads=False).aggregate([(LABEL, "first"), (LABEL, "count")])
    conflicts = int((chosen[f"{LABEL}_count"].to_numpy() > 1).sum())
    return chosen.select([*HASH, f"{LABEL}_first"]).rename_columns([*HASH, LABEL]), conflicts
