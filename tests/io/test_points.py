import json

import pytest

from custom_components.errors import UserError
from custom_components.io.points import LESION_KINDS, Point, read_points

EXPECTED = {"p1/ct": [Point("aorta", (12.5, -30.0, -1204.0))]}


@pytest.mark.parametrize(
    "text",
    [
        "case,kind,r_mm,a_mm,s_mm\np1/ct,aorta,12.5,-30,-1204\n",
        "\ufeffCase;Kind;R_mm;A_mm;S_mm\r\np1/ct;Aorta;12,5;-30;-1204\r\n;;;;\r\n",
        "My points\n\ns_mm\ta_mm\tr_mm\tkind\tcase\tnote\n-1204\t\u221230\t 12.5\taorta \tp1/ct\tlow\n",
    ],
)
def test_table_as_people_save_it(text, tmp_path):
    (tmp_path / "points.csv").write_text(text, encoding="utf-8", newline="")
    assert read_points(tmp_path / "points.csv", ["aorta"]) == EXPECTED


@pytest.mark.parametrize(
    ("system", "position"), [({}, [-12.5, 30, -1204]), ({"coordinateSystem": "RAS"}, [12.5, -30, -1204])]
)
def test_slicers_points_are_lps_unless_they_say_otherwise(system, position, tmp_path):
    controls = [{"label": "aorta-1", "position": position}, {"label": "aorta-2", "positionStatus": "undefined"}]
    (tmp_path / "p1").mkdir()
    (tmp_path / "p1/ct.mrk.json").write_text(json.dumps({"markups": [system | {"controlPoints": controls}]}))
    assert read_points(tmp_path, ["aorta"]) == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,arota,1,2,3", "row 2.*'arota'"),
        ("a,aorta,1,,3", "three numbers"),
        ("a,aorta,1,nan,3", "three"),
        ("", "no points"),
    ],
)
def test_bad_point_is_refused_with_its_cause(row, cause, tmp_path):
    (tmp_path / "points.csv").write_text(f"case,kind,r_mm,a_mm,s_mm\n{row}\n")
    with pytest.raises(UserError, match=cause):
        read_points(tmp_path / "points.csv", ["aorta"])


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        *((label, "aneurysm") for label in ("", "F-1", "F_2-3", "ct_07-1", "Aneurysm 2")),
        *((label, "not_aneurysm") for label in ("not_aneurysm-1", "Not aneurysm")),
    ],
)
def test_unlabelled_point_in_a_head_is_an_aneurysm_and_a_mistyped_one_is_refused(label, kind, tmp_path):
    def read_with(label):
        markups = [{"controlPoints": [{"label": label, "position": [1, 2, 3]}]}]
        (tmp_path / "ct_07.mrk.json").write_text(json.dumps({"markups": markups}))
        return read_points(tmp_path, LESION_KINDS)

    assert read_with(label) == {"ct_07": [Point(kind, (-1, -2, 3))]}
    with pytest.raises(UserError, match="Did you mean not_aneurysm"):
        read_with("not_anuerysm-1")
