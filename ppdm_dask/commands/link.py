"""The owner's side again: labels back to real identifiers, and clusters in real units."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from ppdm_dask.columns.kinds import Kind
from ppdm_dask.columns.pins import Pins, kind_by_type
from ppdm_dask.columns.values import family_of
from ppdm_dask.commands.opening import Located, dataset, read_key
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.engine import connect
from ppdm_dask.errors import InputError, reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.keys.ledger import Ledger
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linking.by_pseudonym import link_by_pseudonym
from ppdm_dask.linking.by_rule import link_by_rule
from ppdm_dask.linking.labels import LABEL, Labels, Learning, Linked, Linker
from ppdm_dask.linking.portraits import traits_of
from ppdm_dask.location import Location, PathLike
from ppdm_dask.mechanisms import Batch
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.methods.synthesize import Synthesize
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.days import as_date
from ppdm_dask.people.identify import NO_PERSON
from ppdm_dask.publish import staging_for
from ppdm_dask.publish.output import Role, check_whole
from ppdm_dask.report.model import OWNER_ONLY, Linkage
from ppdm_dask.sources import SourceLike, Table, locate

if TYPE_CHECKING:
    from distributed import Client


@reporting_store_failures()
def link(
    source: SourceLike,
    labels: SourceLike,
    out: PathLike,
    key: PathLike,
    *,
    label_column: str | None = None,
    join: Sequence[SourceLike] | SourceLike = (),
    where: Sequence[str] | str = (),
    as_of: date | str | None = None,
    report: Sequence[PathLike] | PathLike = (),
    overwrite: bool = False,
    force: bool = False,
    scheduler: str | None = None,
    client: "Client | None" = None,
    stop: threading.Event | None = None,
) -> Linkage:
    """Write each person's identifier and `cluster` to `out`, and describe the clusters.

    Args:
        source: The people to label. After `synthesize`, they need not have been in the release.
        labels: A table with the release's pseudonym column and a column of labels.
        out: The folder to write. It is made from real rows, and is for the owner only.
        key: The key that made the release.
        label_column: By default `cluster`, or the only column beside the pseudonym.
        join, where, as_of: As for a release.
        report: Files for the clusters' descriptions: .json, or .html for a page with pictures.
        overwrite: Whether to replace what `link` wrote to `out` before.
        force: Whether to link although the labels were poorly learned, or the people no longer
            look like the release's.
        scheduler, client: A Dask cluster's address, or its client, which is left open.
        stop: Setting it, from any thread, cancels the run.

    Example:
        >>> link("orders/", "labels", "linked", key="owner.key.json").clusters[0].means["rows"]
        12.4
    """
    job = Job(key=key, report=report or (), join=join, where=where, as_of=as_of)
    inputs, labelled, target = Located.locate(source, job), locate(labels), Location.parse(out)
    files = OwnerFiles.of(job, target, *inputs.sources, labelled)
    staging = staging_for(target, "linked labels", overwrite, *inputs.sources, labelled)
    secret, recipe = read_key(Location.parse(key))
    if recipe.pseudonym is None:
        raise InputError("This key's releases have no pseudonym. Release again with --pseudonym.")
    is_drawn = isinstance(recipe.chain().steps[0], Synthesize)
    if force and not is_drawn:
        raise InputError(
            "--force overrides the checks of a learned rule, and this key's labels come back by "
            "pseudonym. Leave it out."
        )
    if isinstance(labels, str | os.PathLike):
        check_whole(Location.parse(labels))

    with ExitStack() as stack:
        runner = stack.enter_context(connect(scheduler, client, stop))
        tables = inputs.open(runner, stack)
        found = Labels.of(
            stack.enter_context(labelled.open(runner)), recipe.pseudonym, label_column
        )
        folder = stack.enter_context(staging.open(runner))
        job = _as_far_as_present(recipe.complete(job), recipe, tables)
        data = dataset(tables, job, secret, recipe)
        # Under an older key, each spelling of an address had a pseudonym of its own.
        data = replace(data, person=replace(data.person, folds=recipe.folds_ids))
        # As in a release, exact types are only for real rows.
        readers = [] if is_drawn else recipe.readers
        data = data.typed([*_identifiers(data, recipe), *data.roles.keep], readers)
        identifiers = data.source.select(_identifiers(data, recipe))
        linker = Linker(identifiers, _described(data, recipe), folder, staging.run_id)
        batch = Batch(
            job, secret, Secret(), stack, recipe, Ledger.beside(Location.parse(key), secret)
        )
        if is_drawn:
            linked, learning = link_by_rule(data, batch, found, linker, force)
        else:
            linked, learning = link_by_pseudonym(data, batch, found, linker), Learning()
        data.check_unchanged()
        found.table.check_unchanged()
        roles: dict[str, Role] = dict.fromkeys(identifiers.names, "identifier")
        staging.seal(roles | {LABEL: "cluster"}, linked.parts or {}, readme=OWNER_ONLY + "\n")
        runner.check_not_cancelled()
        staging.publish()

    linkage = _linkage(linked, learning, linker, data, recipe)
    save(files.render(linkage), "The labels were linked")
    return linkage


def _as_far_as_present(job: Job, recipe: Recipe, tables: Sequence[Table]) -> Job:
    """A column that would only be described may be absent. The mechanism checks the others."""
    own = tables[0].schema.names
    present = {*own, *(name for table in recipe.plan.tables for name in table.columns)}
    if recipe.pseudonym not in own and not recipe.plan.tables[0].is_events:
        raise InputError(f"The source lacks the column {recipe.pseudonym!r}. Check the path.")
    person = recipe.person if recipe.person is not None else [recipe.pseudonym]
    return job.updated(
        private=[name for name in recipe.plan.private if name in present] or None,
        keep=[name for name in recipe.keep if name in present],
        pseudonym=recipe.pseudonym if recipe.pseudonym in own else None,
        person=person or NO_PERSON,
    )


def _identifiers(data: Dataset, recipe: Recipe) -> Sequence[str]:
    """The person's id, unless the release was of rows that have an id of their own."""
    by_person = recipe.plan.tables[0].is_events or recipe.pseudonym in data.person.columns
    names = data.person.columns if by_person else [str(recipe.pseudonym)]
    if LABEL in names:
        raise InputError(f"The identifier is named {LABEL!r}, as the labels will be. Rename it.")
    return names


def _described(data: Dataset, recipe: Recipe) -> list[Kind]:
    private = [k for k in recipe.encoding.columns if recipe.plan.reshapes or k.name in data.owners]
    kept = [data.schema.field(name) for name in data.roles.keep]
    return [*private, *(kind_by_type(f, Pins({})) for f in kept if family_of(f.type) != "other")]


def _linkage(
    linked: Linked, learning: Learning, linker: Linker, data: Dataset, recipe: Recipe
) -> Linkage:
    clusters = dict(sorted((linked.clusters or {}).items()))
    shown = {label: totals for label, totals in clusters.items() if totals.everyone.may_be_shown}
    portraits = [totals.portrait(label, linker.described) for label, totals in shown.items()]
    in_full = [totals.portrait(None, linker.described, values=None) for totals in shown.values()]
    traits = [traits_of(each, in_full, recipe.encoding.columns) for each in portraits]
    rows = sum(totals.everyone.rows for totals in clusters.values())
    unmatched = np.broadcast_to(linked.unmatched, len(data.tables)).tolist()
    return Linkage(
        rows,
        linked.rows - rows,
        linked.strangers,
        linked.conflicts,
        portraits,
        len(clusters) - len(portraits),
        {table.name: count for table, count in zip(data.tables[1:], unmatched[1:], strict=True)},
        traits,
        learning.agreement,
        list(learning.depends_on),
        list(learning.segments),
        list(learning.changed),
        str(as_date(linked.day)) if recipe.plan.has_time else None,
    )
