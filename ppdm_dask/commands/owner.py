"""The owner's files, key and reports: where they may lie, and when they are written."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ppdm_dask.commands.opening import read_key
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError, RunError, reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.keys.key import Key, KeyTaken
from ppdm_dask.keys.ledger import SUFFIX, Ledger
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.publish.output import check_outside_releases
from ppdm_dask.report.html import page
from ppdm_dask.report.model import Comparison, Linkage, Report
from ppdm_dask.sources import Source

# How a file's start shows what it is.
KEY = re.compile(rb'.{0,400}"secret":', re.DOTALL)
RELEASE_REPORT = re.compile(rb'.*?(\n  "published":|<title>Release report)', re.DOTALL)
START_BYTES = 2**20


@dataclass(frozen=True)
class OwnerFiles:
    key: Location | None
    reports: Sequence[Location]

    @classmethod
    @reporting_store_failures()
    def of(
        cls, job: Job, dest: Location | None, *sources: Source, is_release: bool = False
    ) -> OwnerFiles:
        """Only a release may replace the report of a release, which may have been signed."""
        key = None if job.key is None else Location.parse(job.key)
        reports = list(map(Location.parse, job.report))
        for what, file in ([("key", key)] if key else []) + [("report", file) for file in reports]:
            file.check_supported(f"the {what}")
            if dest and (dest.contains(file) or file.contains(dest)):
                raise InputError(
                    f"The {what} {file} overlaps {dest}, which is handed out. Keep it elsewhere."
                )
            if any(source.overlaps(file) for source in sources):
                raise InputError(f"The {what} {file} would be in the source. Keep it elsewhere.")
            check_outside_releases(what, file)
            if file.is_folder():
                raise InputError(f"The {what} {file} is a folder. Give a file name.")
            if what == "report" and ((key and key.contains(file)) or _looks_like(KEY, file)):
                raise InputError(f"The report {file} would replace a key. Choose another name.")
            if what == "report" and not is_release and _looks_like(RELEASE_REPORT, file):
                raise InputError(f"{file} is the record of a release. Give another --report.")
            if what == "report" or not file.exists():
                file.check_writable(f"the {what}")
        ledger = key.at(key.path + SUFFIX) if key else None
        _check_clear_of_ledgers(ledger, [*reports, *filter(None, [dest])])
        return cls(key, reports)

    @working("Making the report")
    def render(self, report: Report | Comparison | Linkage) -> dict[Location, str]:
        return {
            file: page(report) if file.name.lower().endswith(".html") else report.to_json()
            for file in self.reports
        }


def save(pages: dict[Location, str], state: str) -> None:
    for file, text in pages.items():
        try:
            file.write_private(text.encode(errors="replace"), replace=True)
        except OSError as error:
            raise RunError(f"{state}, but the report {file} wasn't written: {error}") from None


def _check_clear_of_ledgers(ledger: Location | None, places: Sequence[Location]) -> None:
    for place in places:
        is_in_ours = ledger is not None and ledger.contains(place)
        folder = place.parent
        is_in_another = folder.name.endswith(SUFFIX) and _looks_like(
            KEY, folder.at(folder.path.removesuffix(SUFFIX))
        )
        if is_in_ours or is_in_another:
            raise InputError(f"{place} would be in a key's ledger. Choose another place.")


def _looks_like(kind: re.Pattern[bytes], file: Location) -> bool:
    return file.is_file() and kind.match(file.read(START_BYTES)) is not None


@dataclass(repr=False)
class Keyring:
    """The key of a release. A new one is saved only when its first batch is published."""

    file: Location | None
    secret: Secret
    recipe: Recipe | None  # None if the key is new.
    ledger: Ledger | None
    may_be_saved: bool = False

    @classmethod
    @contextmanager
    def open(cls, file: Location | None) -> Iterator[Keyring]:
        if not file:
            yield cls(None, Secret(), None, None)
            return
        secret, recipe = read_key(file) if file.exists() else (Secret(), None)
        file.parent.clear_drafts()  # One may hold the secret, though the key was saved.
        ledger = Ledger.beside(file, secret)
        keyring = cls(file, secret, recipe, ledger, may_be_saved=bool(recipe))
        try:
            yield keyring
        finally:
            if not keyring.may_be_saved:
                ledger.discard()

    def save(self, recipe: Recipe) -> None:
        """Once the key may exist, its ledger must stay, however the run ends."""
        if self.file and not self.recipe:
            self.may_be_saved = True
            try:
                Key(self.secret, recipe.model_dump()).write(self.file)
            except KeyTaken:
                self.may_be_saved = False
                raise

    def fingerprint(self, published: bool) -> str | None:
        return self.secret.tag("key") if self.recipe or (self.file and published) else None
