import numpy as np
import pandas as pd
import pytest

from ppdm_dask import InputError, Job, inspect, release
from tests.support.tables import anyway

N = np.arange(3_000)
EMAILS = np.array([f"u{number}@example.org" for number in N], object)


def table(**columns):
    return pd.DataFrame({"x": N % 7, **columns})


@pytest.mark.parametrize(
    ("columns", "settings", "person"),
    [
        ({"order_id": N, "customer_id": N // 30}, {}, "customer_id"),
        ({"order_id": N, "CustomerNo": N // 30}, {"pseudonym": "order_id"}, "CustomerNo"),
        ({"visit_id": N, "patient": N // 3}, {}, "patient"),
        ({"email": EMAILS[N // 30]}, {}, "email"),
        ({"contact": EMAILS[N // 30]}, {}, "contact"),
        ({"mobile_phone": 447700900000 + N // 2}, {}, "mobile_phone"),
        ({"email": np.where(N % 3, EMAILS, ""), "user_id": N}, {}, "user_id"),
        ({"ref": N // 2}, {"pseudonym": "ref"}, "ref"),
        ({"id": N}, {}, "id"),
        ({"order_id": N}, {}, None),
        ({"education_id": N % 4}, {}, None),
        ({"customer": np.where(N % 2, "loyal", "new"), "phone": N % 2}, {}, None),
        ({"user_id": N // 30}, {"person": "none"}, None),
        ({"home": N // 4, "member": N % 2}, {"person": "home,member"}, "home,member"),
    ],
)
def test_who_is_a_person(columns, settings, person):
    assert inspect(table(**columns), anyway(**settings)).person == person


@pytest.mark.parametrize(
    "columns",
    [
        {"customer_id": N, "email": EMAILS[N // 3]},
        {"case_id": N // 3},
        {"order_id": N, "device_id": N // 30},
    ],
)
def test_real_doubt_asks_for_the_person(out, columns):
    with pytest.raises(InputError, match="--person"):
        release(table(**columns), out)
    assert "--person" in inspect(table(**columns)).doubt


def test_a_person_of_several_columns_is_counted_by_all_of_them():
    people = inspect(table(home=N // 4, member=N % 2), anyway(person="home,member")).people
    assert (people.count, people.source_rows) == (1_500, 3_000)


def test_rows_with_no_id_are_people_and_rows_are_named_as_the_unit(out):
    assert inspect(table(user_id=np.where(N % 2, N, np.nan))).people.count == 3_000
    privacy = release(table(y=N % 11), out, Job(clusters=2)).privacy
    assert (privacy.unit, "each row" in privacy.statement) == ("row", True)
