"""The analyst's side: cluster a sample of a release, and label every row."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from ppdm_dask.columns.kinds import Kind, Number, StoredKind, Style
from ppdm_dask.columns.kinds.number import exponential
from ppdm_dask.encoding import Encoding, choose_encoding
from ppdm_dask.engine import connect
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linking.labels import LABEL
from ppdm_dask.linking.portraits import CATEGORIES_SHOWN, Portrait, total_by_cluster
from ppdm_dask.location import Location, PathLike
from ppdm_dask.measures.algorithms import Algorithm, Labeller, choose_clusters, silhouettes
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.publish import check_whole, staging_for
from ppdm_dask.publish.output import MANIFEST, Manifest, Parts, Role, restore_types, write_part
from ppdm_dask.report.model import Labelling
from ppdm_dask.sources import Block, Table, locate
from ppdm_dask.summary import Array

if TYPE_CHECKING:
    from distributed import Client


def cluster(
    release: PathLike,
    labels: PathLike,
    clusters: int | None = None,
    *,
    algorithm: str = "kmeans",
    sample: int = DEFAULT_SAMPLE,
    seed: int = 0,
    overwrite: bool = False,
    scheduler: str | None = None,
    client: "Client | None" = None,
) -> Labelling:
    """Write each row's `cluster`, with its pseudonym and kept columns, to the folder `labels`.

    Args:
        release: A folder that `release` published.
        labels: The folder to write.
        clusters: How many. By default, the number from 2 to 11 where the silhouette peaks.
        algorithm: As for --algorithm.
        sample: The most rows that the algorithm is fitted on. All rows are labelled.
        seed: For the sample and the fit.
        overwrite: Whether to replace the labels that are there.
        scheduler, client: A Dask cluster's address, or its client, which is left open.

    Example:
        >>> found = cluster("release", "labels")
        >>> found.clusters, round(found.portraits[0].means["age"])
        (4, 46)
    """
    job = Job(clusters=clusters, algorithm=algorithm, sample=sample)
    if len(job.cluster_counts) > 1:
        raise InputError("Give one number of clusters, or none to have it chosen.")
    source, place = locate(release), Location.parse(release)
    manifest = _whole_release(place)
    features, carried = manifest.named("private"), manifest.named("pseudonym", "keep")
    if LABEL in carried:
        raise InputError(
            f"The release already has a column named {LABEL!r}. Rename it in the source."
        )
    staging = staging_for(Location.parse(labels), "labels", overwrite, source)
    secret = Secret.from_seed(seed)

    with (
        connect(scheduler, client) as runner,
        source.open(runner) as lake,
        staging.open(runner) as folder,
    ):
        rows, rng = lake.count_rows(), secret.rng("sample")
        positions = np.sort(rng.choice(rows, min(job.sample, rows), replace=False, shuffle=False))
        kinds = _advice(manifest, lake, place)
        some = pa.concat_tables(lake.reduce("Sampling", features, partial(_sample, positions)))
        if kinds:
            encoding = choose_encoding(some, kinds, Style("onehot", True))
        else:  # The release is encoded already.
            encoding = Encoding.of([Number(name=name) for name in features], Style("onehot", False))
        points = encoding.encode(some)
        method = Algorithm.parse(algorithm)
        with working("Clustering"):
            tried = {} if job.cluster_counts else silhouettes(points, method, secret.rng("choose"))
            [clusters] = job.cluster_counts or [choose_clusters(tried)]
            labeller = method.fit(points, clusters, secret.rng("fit"))
        visit = partial(
            _label, labeller, clusters, encoding, lake.select(carried), folder, staging.run_id
        )
        sizes, parts = lake.reduce("Labelling", [*features, *carried], visit)
        lake.check_unchanged()
        columns: dict[str, Role] = {name: manifest.columns[name] for name in carried}
        staging.seal(columns | {LABEL: "cluster"}, parts)
        staging.publish()
    counts = {k: int(n) for k, n in enumerate(sizes) if n}
    scales, portraits = manifest.notes.get("scales", {}), []
    found = labeller(points)
    if kinds:
        columns_read = pa.table({kind.name: kind.column(some) for kind in kinds})
        own = total_by_cluster(
            columns_read,
            encoding.columns,
            pa.chunked_array([found]),
            np.arange(len(found), dtype=np.uint64),
        )
        portraits = [
            replace(own[k].portrait(k, encoding.columns), size=counts[k]) for k in sorted(own)
        ]
    elif scales.keys() >= set(features):
        portraits = [
            _portrait(k, counts[k], dict(zip(features, points[found == k].T, strict=True)), scales)
            for k in np.unique(found).tolist()
        ]
    return Labelling(rows, len(points), clusters, counts, tried, portraits)


def _portrait(
    label: int, size: int, columns: Mapping[str, Array], scales: Mapping[str, Mapping[str, Any]]
) -> Portrait:
    """A cluster's sampled rows in real units, by the manifest's noisy scales alone."""
    means: dict[str, float | str | None] = {}
    shares: dict[str, dict[str, float]] = {}
    for name, values in columns.items():
        scale = scales[name]
        source, real = scale["column"], scale["shift"] + scale["scale"] * values
        mean = float(np.mean(exponential(real, scale["unit"]) if "unit" in scale else real))
        if name != source:
            shares.setdefault(source, {})[name.removeprefix(f"{source}=")] = min(max(mean, 0), 1)
        elif scale["kind"] == "date":
            means[name] = str(np.datetime64(round(mean), "s"))
        elif scale["kind"] != "category":  # The mean of ordinal codes says nothing.
            means[name] = mean
    commonest = {
        source: dict(sorted(own.items(), key=lambda pair: -pair[1])[:CATEGORIES_SHOWN])
        for source, own in shares.items()
    }
    return Portrait(label, size, means, commonest)


def _whole_release(folder: Location) -> Manifest:
    manifest = Manifest.read(folder)
    if manifest.kind != "release":
        raise InputError(f"{folder} holds {manifest.kind}, not a release. Check the path.")
    check_whole(folder)
    return manifest


def _advice(manifest: Manifest, lake: Table, place: Location) -> list[Kind]:
    """How the owner read a drawn table's columns, and weighed them. None if it is encoded."""
    features = lake.select(manifest.named("private"))
    try:
        kinds = TypeAdapter(list[StoredKind]).validate_python(manifest.notes.get("kinds", []))
        read = [name for kind in kinds for name in getattr(kind, "parts", [kind.name])]
        is_encoded = len(features) and all(map(pa.types.is_floating, features.types))
        if (kinds and sorted(read) == sorted(features.names)) or (is_encoded and not kinds):
            return kinds
    except ValueError, LookupError:
        pass
    raise InputError(
        f"The roles in {place / MANIFEST} don't fit the columns beside it. Copy the release again."
    )


def _sample(positions: Array, block: Block) -> list[pa.Table]:
    return [block.table.take(block.local(positions))]


def _label(
    labeller: Labeller,
    clusters: int,
    encoding: Encoding,
    carried: pa.Schema,
    folder: Location,
    run_id: str,
    block: Block,
) -> tuple[Array, Parts]:
    pieces = [labeller(slab) for _, slab in encoding.slabs(block.table)]
    labels = np.concatenate(pieces, dtype=np.int32)
    table = pa.table(restore_types(block.table, carried) | {LABEL: labels})
    parts = write_part(folder, f"{block.start:012d}{run_id[:12]}", table)
    return np.bincount(labels, minlength=clusters), parts
