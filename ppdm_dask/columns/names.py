"""What a column's name says about it. Names are public, so reading them costs no privacy."""

import re

_HOLDER = (
    "account|acct|applicant|beneficiary|borrower|buyer|cardholder|citizen|client|consumer|cust"
    "|customer|donor|employee|guest|individual|member|participant|passenger|patient|person|player"
    "|policyholder|respondent|shopper|student|subject|subscriber|user|visitor"
)
_EVENT = (
    "admission|appointment|basket|booking|claim|click|encounter|event|invoice|line|message|order"
    "|payment|purchase|receipt|record|request|row|sale|session|stay|ticket|trans|transaction|trip"
    "|tx|txn|visit"
)
_ID = "id|uid|uuid|guid|identifier"
_NUMBER = rf"{_ID}|number|num|nbr|no|nr|key|ref|sk|hash"
_CONTACT = r"e ?mail( address| hash)?|(tele|mobile |cell )?phone( number| no)?|msisdn|user ?name"


def _finder(pattern: str) -> "re.Pattern[str]":
    return re.compile(rf"\b({pattern})\b")


_PERSON_ID = _finder(
    rf"({_HOLDER})s? ?(unique )?({_NUMBER})|({_HOLDER}) code|({_ID}) ({_HOLDER})"
    r"|ssn|mrn|(nhs|passport|social security|medical record) (number|no)|national id"
)
_PERSON_WORD = re.compile(rf"({_HOLDER})( name)?|login|(.* )?({_CONTACT})")
_EVENT_ID = _finder(rf"({_EVENT}) ?({_NUMBER})|({_ID}) ({_EVENT})")
_NUMBERED = "application|card|case|contract|loan|mobile|phone|policy|reference|serial|tracking"
_ANY_ID = _finder(rf"{_ID}|iban|({_NUMBERED}) (number|no|nbr|key)")
_PERSONAL = re.compile(
    r"(.* )?((first|given|middle|last|family|maiden|full|sur|fore|nick) ?name"
    r"|(street|home|ip|mac|billing|shipping|postal) address|address line)"
    r"|address|street|tel|fax"
)
_ROW_NUMBER = re.compile(
    r"__index_level_\d+__|__null_dask_index__|unnamed: \d+|row[ _]?(number|num|no|names?)|seqn|",
    re.I,
)
_CODE = re.compile(r"(.* )?(zip|zipcode|postal|postcode|plz|code|cd|fips|icd|mcc|naics|sic)")
_AMOUNT = _finder(
    "age|amount|balance|cost|count|fee|income|pay|price|quantity|revenue|salary|score|spend|total"
    "|value|weight"
)
_EVENT_TIME = _finder(rf"({_EVENT})(ed|d)?|ts|timestamp|created|occurred|^date$|^time$|^day$")
_TIME = _finder("date|datetime|dt|day|dob|time|timestamp|ts|epoch|created|updated|at$|on$")


def words(name: str) -> str:
    """`customerID_2` is "customer id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)).lower()


def is_person_id(name: str) -> bool:
    """Such as `customer_id`, `PatientNo` or `ssn`."""
    return bool(_PERSON_ID.search(words(name)))


def is_person_word(name: str) -> bool:
    """Such as `customer`, `email` or `phone`, which may also be a category or a yes and no."""
    return bool(_PERSON_WORD.fullmatch(words(name)))


def is_event_id(name: str) -> bool:
    """Such as `order_id` or `InvoiceNo`."""
    return bool(_EVENT_ID.search(words(name))) and not is_person_id(name)


def is_id(name: str) -> bool:
    """`id`, `customerID` and `store_id_2` are; `paid` and `grid` are not."""
    return bool(_ANY_ID.search(words(name))) or is_person_id(name) or is_event_id(name)


def is_personal(name: str) -> bool:
    """Such as `first_name` or `ip_address`, which point to a person and describe no segment."""
    return bool(_PERSONAL.fullmatch(words(name)))


def is_row_number(name: str) -> bool:
    """What pandas, Dask, R and statistical offices call their index."""
    return bool(_ROW_NUMBER.fullmatch(name))


def is_code(name: str) -> bool:
    """Such as `zip` or `branch_code`, whose digits are no amount."""
    return bool(_CODE.fullmatch(words(name)))


def is_amount(name: str) -> bool:
    return bool(_AMOUNT.search(words(name)))


def is_time(name: str) -> bool:
    """Such as `signup_date` or `ts`, whose numbers may be dates."""
    return bool(_TIME.search(words(name)))


def is_event_time(name: str) -> bool:
    """Such as `order_date`, `ts` or `created_at`."""
    return bool(_EVENT_TIME.search(words(name)))


def is_index(name: str) -> bool:
    """What a stray index is called once pandas, R, a spreadsheet or a CSV reader has been at it."""
    return is_row_number(name) or bool(re.fullmatch(r"index|level_0|X|\.\.\.1|column0+|#", name))
