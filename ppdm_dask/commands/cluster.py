"""The analyst's side: cluster a sample of a release, and label every row."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.values import numbers
from ppdm_dask.engine import connect
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.tall import finite
from ppdm_dask.location import Location, PathLike
from ppdm_dask.measures.algorithms import Algorithm, Labeller
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.mechanisms.linking import LABEL
from ppdm_dask.publish import check_whole, staging_for
from ppdm_dask.publish.output import MANIFEST, Manifest, Parts, Role, restore_types, write_part
from ppdm_dask.report.model import Labelling
from ppdm_dask.sources import Block, locate
from ppdm_dask.summary import Array, slabs

if TYPE_CHECKING:
    from distributed import Client


def cluster(
    release: PathLike,
    labels: PathLike,
    clusters: int,
    *,
    algorithm: str = "kmeans",
    sample: int = DEFAULT_SAMPLE,
    seed: int = 0,
    overwrite: bool = False,
    scheduler: str | None = None,
    client: "Client | None" = None,
) -> Labelling:
    """Write each row's `cluster`, with its pseudonym and kept columns, to the folder `labels`."""
    job = Job(clusters=clusters or 0, algorithm=algorithm, sample=sample)
    clusters, sample = job.cluster_counts[0], job.sample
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
        if not features or not all(map(pa.types.is_floating, lake.select(features).types)):
            raise InputError(
                f"The roles in {place / MANIFEST} don't fit the columns beside it. "
                "Copy the release again."
            )
        rows, rng = lake.count_rows(), secret.rng("sample")
        positions = np.sort(rng.choice(rows, min(sample, rows), replace=False, shuffle=False))
        points = np.vstack(lake.reduce("Sampling", features, partial(_sample, positions)))
        labeller = Algorithm.parse(algorithm).fit(points, clusters, secret.rng("fit"))
        visit = partial(
            _label, labeller, clusters, features, lake.select(carried), folder, staging.run_id
        )
        sizes, parts = lake.reduce("Labelling", [*features, *carried], visit)
        lake.check_unchanged()
        columns: dict[str, Role] = {name: manifest.columns[name] for name in carried}
        staging.seal(columns | {LABEL: "cluster"}, parts)
        staging.publish()
    return Labelling(rows, len(points), clusters, {k: int(n) for k, n in enumerate(sizes) if n})


def _whole_release(folder: Location) -> Manifest:
    manifest = Manifest.read(folder)
    if manifest.kind != "release":
        raise InputError(f"{folder} holds {manifest.kind}, not a release. Check the path.")
    check_whole(folder)
    return manifest


def _matrix(columns: list[Array], rows: Any) -> Array:
    return finite(np.stack([column[rows] for column in columns], dtype=np.float64).T)


def _sample(positions: Array, block: Block) -> list[Array]:
    return [_matrix(list(map(numbers, block.table.take(block.local(positions)).columns)), ...)]


def _label(
    labeller: Labeller,
    clusters: int,
    features: list[str],
    carried: pa.Schema,
    folder: Location,
    run_id: str,
    block: Block,
) -> tuple[Array, Parts]:
    columns = [block.table[name].to_numpy() for name in features]
    pieces = slabs(len(block.table), len(features))
    labels = np.concatenate([labeller(_matrix(columns, rows)) for rows in pieces], dtype=np.int32)
    table = pa.table(restore_types(block.table, carried) | {LABEL: labels})
    parts = write_part(folder, f"{block.start:012d}{run_id[:12]}", table)
    return np.bincount(labels, minlength=clusters), parts
