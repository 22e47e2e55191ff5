"""A fit judged on the sample: whether its clusters survive, and how like the source it is."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple

from ppdm_dask import __version__
from ppdm_dask.engine.progress import working
from ppdm_dask.engine.threads import in_threads
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.algorithms import Algorithm, KMeans
from ppdm_dask.measures.fidelity import Fidelity
from ppdm_dask.measures.quality import Preview, Quality, Reference, cluster_counts
from ppdm_dask.mechanisms import Fitted
from ppdm_dask.report.model import Provenance
from ppdm_dask.report.picture import Picture
from ppdm_dask.sources import Table
from ppdm_dask.summary import Array

QUICK = KMeans(starts=5)  # With three, a missed cluster now and then passes for distortion.


class Judgement(NamedTuple):
    clustering: Quality
    fidelity: Fidelity | None
    picture: Picture


class Judge:
    """It keeps the original's clusters, for the next fit that has the same original.

    A release is judged on a few thousand people, with few starts of k-means, so that judging
    costs less than releasing. Giving --sample makes it as thorough as a comparison.
    """

    def __init__(self, job: Job, secret: Secret, is_thorough: bool = False) -> None:
        self._job, self._secret = job, secret.derive("cluster")
        self._is_thorough = is_thorough or "sample" in job.given()
        self._references: list[tuple[Array, list[Reference]]] = []

    @contextmanager
    def meanwhile(self, fitted: Fitted) -> Iterator[Future[Judgement]]:
        """Judges on another thread."""
        with ThreadPoolExecutor(1) as pool:
            yield pool.submit(lambda: self(fitted.preview()))

    @working("Judging")
    def __call__(self, preview: Preview) -> Judgement:
        if not self._is_thorough:
            preview = preview.thinned(self._secret.rng("rows"))
        judged = in_threads(lambda each: each.judge(preview), self._references_for(preview))
        return Judgement(
            Quality.over_clusters([each.quality for each in judged]),
            preview.tables and Fidelity.of(preview.tables, self._secret.rng("fidelity")),
            Picture.of(preview, judged[len(judged) // 2]),
        )

    def _references_for(self, preview: Preview) -> list[Reference]:
        for original, references in self._references:
            if original is preview.original:
                return references
        is_asked = self._is_thorough or "algorithm" in self._job.given()
        algorithm = Algorithm.parse(self._job.algorithm) if is_asked else QUICK
        counts, reason = cluster_counts(self._job.cluster_counts, preview.classes)
        made = in_threads(lambda k: Reference(preview, algorithm, k, reason, self._secret), counts)
        self._references.append((preview.original, made))
        return made


def provenance(source: Table, job: Job) -> Provenance:
    libraries = {name: version(name) for name in ("dask", "numpy", "pyarrow")}
    return Provenance(
        source.name,
        source.snapshot,
        datetime.now(UTC).isoformat(timespec="seconds"),
        job.model_dump(mode="json"),
        {"ppdm_dask": __version__, "python": sys.version.split()[0], **libraries},
    )
