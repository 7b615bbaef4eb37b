"""The table of visits, as people type it and spreadsheets save it."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from custom_components.errors import UserError
from custom_components.io import find_scans
from custom_components.io.dates import read_dates
from custom_components.io.dicom.study_date import study_date
from custom_components.io.visits import Listed, read_visits
from tests.io.writers import make_affine, phantom, write_dicom_series

CASES = ("site/a", "007", "b")
CLEAN = [Listed("site/a", "Zoë", date(2020, 3, 4)), Listed("007", "Zoë", date(2021, 11, 25))]
days = st.dates(date(1970, 1, 1), date(2060, 1, 1))


def read(tmp_path, text, order=None):
    (tmp_path / "visits.csv").write_text(text, encoding="utf-8")
    return read_visits(tmp_path / "visits.csv", CASES, order)


@pytest.mark.parametrize(
    "text",
    [
        "case,patient,date\nsite/a,Zoë,2020-03-04\n007,Zoë,2021-11-25\n",
        "\ufeffOur study;;\r\n\r\nDate;Patient;Case;Note\r\n04.03.2020;Zoë;site/a;x\r\n;;\r\n25.11.2021; Zoë ;7;\r\n",
        "case\tpatient\tdate\nsite\\a.nii.gz\tZoë\t3/4/2020 0:00\n'007\tZoe\u0308\t11/25/2021 1:30 PM\n",
        "case,patient,date\nSITE/A,\u200bZoë\xa0,43894\n007,Zoë,44525\n007,Zoë,44525\n",
        'case,patient,date\nsite/a,Zoë,04-Mar-20\n007,Zoë,"Thursday, November 25th, 2021"\n',
        "case,patient,date\nsite/a,Zoë,20200304\n007,Zoë,2021-11-25T23:10:00+02:00\n",
    ],
)
def test_any_saved_form_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


@given(st.lists(days, min_size=1, max_size=4), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d"]))
def test_a_date_is_read_rightly_or_called_ambiguous(column, pattern):
    cells = {str(row): day.strftime(pattern) for row, day in enumerate(column)}
    order = "".join(letter for letter in pattern.lower() if letter in "dmy")
    assert list(read_dates(cells, order).values()) == column
    try:
        assert list(read_dates(cells).values()) == column
    except UserError as error:
        assert "ambiguous" in str(error) and order in str(error)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("b,p,03/04/2020\n007,p,05/06/2021", "row 2 .* may be 3 April 2020 or 4 March 2020.* --date_order dmy or mdy"),
        ("b,p,25/04/2020\n007,p,04/25/2021", "row 3 .* the dates above it have the day first"),
        ("b,p,2020\n007,p,2021", "row 2 has '2020', which is not a whole date"),
        ("b,p,Mar-20", "not a whole date"),
        ("b,p,2020-11", "not a whole date"),
        ("b,p,2021-02-30", "not a whole date"),
        ("b,p,2020-01-01\n007,p,18000", "row 3 .* number of days"),
        ("b,p,2020-01-01\n007,,2021-01-01", "row 3 has no patient"),
        ("b,p,2020-01-01\n007,P,2021-01-01", "row 3 has the patient 'P', and a row above has 'p'"),
        ("b,p,2020-01-01\nb,q,2020-01-01", "row 3 lists b again"),
        ("", "lists no visits"),
    ],
)
def test_what_is_unclear_is_refused_with_its_row(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, f"case,patient,date\n{rows}\n")


def test_a_given_order_must_fit(tmp_path):
    with pytest.raises(UserError, match="--date_order says the month first"):
        read(tmp_path, "case,patient,date\nb,p,25/04/2020\n", "mdy")


@pytest.mark.parametrize("text", ["case,patient\nb,p\n", "case,patient,date\nb,p,\n", "case,patient,date\nb,p,#N/A\n"])
def test_a_date_may_be_left_out(tmp_path, text):
    assert read(tmp_path, text) == [Listed("b", "p", None)]


def test_dates_under_another_title_are_not_passed_over(tmp_path):
    with pytest.raises(UserError, match="'Scan date'"):
        read(tmp_path, "case,patient,Scan date\nb,p,2020-01-01\n")


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"StudyDate": "20200304", "SeriesDate": "20200305"}, date(2020, 3, 4)),
        ({"StudyDate": "", "AcquisitionDate": "20200305"}, date(2020, 3, 5)),
        ({"StudyDate": "19000101"}, None),
        ({}, None),
    ],
)
def test_a_series_gives_its_date_unless_that_was_blanked(tmp_path, tags, expected):
    write_dicom_series(tmp_path, phantom()[0], make_affine(), **tags)
    assert study_date(find_scans(tmp_path)[0]) == expected
