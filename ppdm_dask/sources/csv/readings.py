"""The types that a column of text may have. It takes one only if every value plainly fits."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

# What pandas, R, databases and spreadsheets write for no value. Among words, they are words.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N")

# No leading zero or plus, and no more digits than the type holds: such a value is an id.
WHOLE = r"-?(0|[1-9]\d{0,17})"
UNITS = r"(0|[1-9]\d{0,14})"
# An exponent needs a point or a sign, because 12e34 may be hexadecimal.
DECIMAL = rf"-?({UNITS}?\.\d+([eE][-+]?\d+)?|{UNITS}([eE][-+]\d+)?|(?i:inf(inity)?))"
THOUSANDS = r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"
DATE = r"\d{4}-\d\d-\d\d"
TIME = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Reading:
    type: pa.DataType
    pattern: str
    decimal_comma: bool = False

    def fits(self, text: pa.Array) -> bool:
        """Whether all the values, none of them missing, can be read this way."""
        pattern = self.pattern.replace(r"\.", ",") if self.decimal_comma else self.pattern
        if not pc.all(pc.match_substring_regex(text, f"^({pattern})$"), min_count=0).as_py():
            return False
        try:
            self.parse(text)
        except pa.ArrowInvalid:  # Such as 30 February.
            return False
        return True

    def parse(self, text: pa.Array) -> pa.Array:
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        return (pc.replace_substring(text, ",", ".") if self.decimal_comma else text).cast(
            self.type
        )


# The first that fits is taken.
READINGS = (
    Reading(pa.int64(), WHOLE),
    # 1.234 is just over one or over a thousand. Unless another value tells which, it stays text.
    Reading(pa.string(), THOUSANDS),
    Reading(pa.string(), THOUSANDS, decimal_comma=True),
    Reading(pa.float64(), DECIMAL),
    Reading(pa.float64(), DECIMAL, decimal_comma=True),
    Reading(pa.bool_(), "(?i:true|false)"),
    Reading(pa.date32(), DATE),
    Reading(pa.timestamp("us"), f"{DATE}({TIME})?"),
    Reading(pa.timestamp("us", "UTC"), DATE + TIME + ZONE),
)


def still_fitting(readings: Collection[Reading], text: pa.Array) -> set[Reading]:
    values = text.drop_null()
    if not (readings := {each for each in readings if each.fits(_present(values[:16]))}):
        return set()
    values = _present(values.unique())
    return {each for each in readings if each.fits(values)}


def chosen(fitting: Collection[Reading]) -> Reading | None:
    """None if the column is text."""
    first = next((each for each in READINGS if each in fitting), None)
    return None if first is None or first.type == pa.string() else first


def _present(values: pa.Array) -> pa.Array:
    return values.filter(pc.invert(pc.is_in(values, pa.array(MISSING))))
