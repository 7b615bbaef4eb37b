"""Tables that are inputs: points, visits and lists of cases."""

import pytest

from custom_components.errors import UserError
from custom_components.io.layouts.case_lists import read_rows
from custom_components.io.points import Point, read_points
from custom_components.io.visits import read_visits

POINTS = "case,kind,r_mm,a_mm,s_mm"
READERS = {
    "points": lambda path: read_points(path, ["aorta"]),
    "visits": lambda path: read_visits(path, ["a", "b"]),
    "cases": read_rows,
}


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        ("points", f"{POINTS}\na,aorta,1,2,3\nb,aorta,12,4,8,1,-21,5"),
        ("points", f"{POINTS},,,\na,aorta,1,2,3,,,\nb,aorta,12,4,8,1,-21,5"),
        ("visits", "case,date,patient\na,2020-01-01,Doe\nb,2021-01-01,Doe, Jane"),
        ("cases", "image,label,patient\na.nii,b.nii,1\nc.nii,d.nii,Doe, Jane"),
    ],
)
def test_a_row_with_more_cells_than_the_header_is_refused(tmp_path, reader, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=r"t\.csv, row 3 has more cells"):
        READERS[reader](tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [f"{POINTS}\na,aorta,1.5,2,3,,", f'{POINTS}\na,aorta,"1,5",2,3', f"{POINTS},\na,aorta,1.5,2,3,an untitled note"],
)
def test_empty_cells_quoted_commas_and_notes_are_read(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert READERS["points"](tmp_path / "t.csv") == {"a": [Point("aorta", (1.5, 2, 3))]}


def test_invisible_marks_do_not_make_two_patients_of_one(tmp_path):
    (tmp_path / "t.csv").write_text("image,label,patient\na,b,P1\nc,d,P1\0\ne,f,\u200bP1", encoding="utf-8")
    assert {row.patient for row in read_rows(tmp_path / "t.csv")} == {"P1"}
