"""A job file that pins what `inspect` found, so that a release has nothing left to choose."""

from typing import Any

import tomli_w

from ppdm_dask.columns.kinds import Shares
from ppdm_dask.errors import printable
from ppdm_dask.job import Job
from ppdm_dask.location import Location
from ppdm_dask.people.identify import NO_PERSON
from ppdm_dask.people.plan import Plan
from ppdm_dask.report.model import Inspection

HEADER = """\
# Written by ppdm inspect. Use it as: ppdm release SOURCE DEST --job THIS_FILE
# These choices were made from the raw data, and a release takes them to be public. Read them first.
"""


def job_file(job: Job, plan: Plan, inspection: Inspection) -> str:
    settings: dict[str, Any] = job.model_dump(
        mode="json", include=set(job.given()), exclude_none=True
    )
    # Paths in a job file start from its own folder, wherever that is.
    settings |= {"key": str(Location.parse(job.key))} if job.key else {}
    for name in settings.keys() & {"join", "report"}:
        settings[name] = [str(Location.parse(path)) for path in settings[name]]
    if not inspection.doubt:
        settings["person"] = inspection.person or NO_PERSON

    carried = {*(inspection.person or "").split(","), job.label}
    sources = [column for column in inspection.columns if column.type != "summary"]
    settings["drop"] = [c.name for c in sources if c.role == "left out" and c.name not in carried]
    settings.pop("private", None)
    kinds: dict[str, str] = {}
    for column in inspection.columns:  # A summary that has its column's name is pinned by that.
        if column.kind and not column.kind.startswith(Shares.model_fields["kind"].default):
            kinds.setdefault(column.name, column.kind)
    settings["columns"] = kinds
    summaries: dict[str, list[str]] = {}
    for table in plan.tables:
        summaries |= {name: ["last"] for name in table.as_is if table.is_events}
        for summary in table.summaries:
            summaries.setdefault(summary.column, []).append(summary.how)
    settings |= (
        {"summarise": {name: "/".join(hows) for name, hows in summaries.items()}}
        if summaries
        else {}
    )

    problems = [inspection.doubt, *(f"{c.name!r} {c.note}" for c in sources if c.role == "refused")]
    unsettled = "".join(f"# Still to settle: {printable(text)}\n" for text in problems if text)
    return f"{HEADER}{unsettled}\n{tomli_w.dumps({k: v for k, v in settings.items() if v != []})}"
