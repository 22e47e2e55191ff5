"""The owner's files, key and reports: where they may lie, and writing the reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppdm_dask.errors import InputError, RunError, reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.location import Location
from ppdm_dask.publish.output import check_outside_releases
from ppdm_dask.report.model import Comparison, Report
from ppdm_dask.sources import Source

KEY_MARKS = [b'"secret":']
RELEASE_REPORT_MARKS = [b'{\n  "method":', b"<title>Release report"]


@dataclass(frozen=True)
class OwnerFiles:
    key: Location | None
    reports: Sequence[Location]

    @classmethod
    @reporting_store_failures()
    def of(cls, job: Job, dest: Location | None, *sources: Source) -> "OwnerFiles":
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
            if what == "report" and ((key and key.contains(file)) or _starts_with(file, KEY_MARKS)):
                raise InputError(f"The report {file} would replace a key. Choose another name.")
            if what == "report" and dest is None and _starts_with(file, RELEASE_REPORT_MARKS):
                raise InputError(f"{file} is the record of a release. Give another --report.")
            if what == "report" or not file.exists():
                file.check_writable(f"the {what}")
        return cls(key, reports)

    def render(self, report: Report | Comparison) -> dict[Location, str]:
        pages = {}
        for file in self.reports:
            if file.name.lower().endswith(".html"):
                from ppdm_dask.report.html import page  # Matplotlib is slow to import.

                pages[file] = page(report)
            else:
                pages[file] = report.to_json()
        return pages


def save(pages: dict[Location, str], state: str) -> None:
    for file, text in pages.items():
        try:
            file.write_private(text.encode(errors="replace"), replace=True)
        except OSError as error:
            raise RunError(f"{state}, but the report {file} wasn't written: {error}") from None


def _starts_with(file: Location, marks: Sequence[bytes]) -> bool:
    start = file.read(400) if file.exists() else b""
    return any(mark in start for mark in marks)
