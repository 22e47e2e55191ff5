"""The ways in which a column becomes numbers. To add one, write its file and list it here."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from ppdm_dask.columns.kinds.category import Category, Shares
from ppdm_dask.columns.kinds.date import Date
from ppdm_dask.columns.kinds.kind import Kind, Style
from ppdm_dask.columns.kinds.number import AS_TEXT, Log, Number

__all__ = ["KINDS", "Category", "Date", "Kind", "Log", "Number", "Shares", "StoredKind", "Style"]

KINDS: dict[str, type[Kind]] = {
    "number": Number,
    "log": Log,
    "category": Category,
    "date": Date,
    "shares": Shares,
}


def _restored(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    # A key of format 2 has a decimal point for a CSV's numbers, even if they had commas.
    if "decimal" in stored and not (stored["pinned"] or AS_TEXT in stored["why"]):
        stored = {"doubtful": ","} | stored
    return KINDS[stored["kind"]](**stored)


StoredKind = Annotated[SerializeAsAny[Kind], BeforeValidator(_restored)]
