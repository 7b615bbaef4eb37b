"""Notes in a table whose names a spreadsheet has rewritten."""

import csv

import pytest

from custom_components.reports.written import Written


def notes_after_resaving(folder, cases):
    """``cases`` lists (name, what the spreadsheet makes of it, size). Each row gets its true name as its note."""
    rows = [{"case": name, "status": "done", "size": size} for name, _, size in cases]

    def run():
        Written(folder).update_table("t.csv", rows, ["case", "status", "size"], ["case"])

    run()
    lines = [f"{saved};done;{str(size).replace('.', ',')};{name}" for name, saved, size in reversed(cases)]
    (folder / "t.csv").write_text("\n".join(["case;status;size;note", *lines]), encoding="utf-8-sig")
    run()
    run()
    with (folder / "t.csv").open(encoding="utf-8-sig") as file:
        return [(row["case"], row["note"]) for row in csv.DictReader(file) if row["note"]]


@pytest.mark.parametrize(
    "cases",
    [
        [("007", "7", 1.5), ("1-2", "01. Feb", 1.5), ("202001150930123", "2,02001E+14", 1.5), ("true", "TRUE", 1.5)],
        [
            ("1-2", "2-Jan", 0),
            ("3-4", "4-Mar", 0),
            ("5/6", "06.05.2027", 0),
            ("MAR1", "1-Mar", 0),
            ("7-10", "07. Okt", 0),
        ],
        [("2020-03-04", "3/4/20", 0), ("12E3", "1.20E+04", 0), ("1.10", "1.1", 0), ("10-2019", "Oct-19", 0)],
        [("202001150930123", "2.02001E+14", 1.5), ("202001150930124", "2.02001E+14", 2.5)],
        [("12345678901234567891", "12345678901234500000", 0), ("a", "a", 0)],
        [("7", "7", 1.5), ("007", "7", 2.5), ("1-2", "01. Feb", 1), ("2-1", "02. Jan", 2)],
        [("7", "7", 0), ("007", "007", 0), ("1-2", "1-2", 0), ("2-1", "2-1", 0)],
    ],
)
def test_each_note_stays_with_its_case(tmp_path, cases):
    assert notes_after_resaving(tmp_path, cases) == [(name, name) for name, _, _ in cases]
    assert [path.name for path in tmp_path.glob("*.csv")] == ["t.csv"]


@pytest.mark.parametrize(("names", "saved"), [(("007", "7"), "7"), (("202001150930123", "202001150930124"), "2E+14")])
def test_a_note_that_may_be_of_two_cases_goes_to_neither(tmp_path, names, saved):
    notes = notes_after_resaving(tmp_path, [(name, saved, 0) for name in names])
    assert sorted(notes) == [(" or ".join(names), name) for name in names]
    assert (tmp_path / "t_edited_1.csv").is_file()
