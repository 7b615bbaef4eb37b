"""Points and confidence, with a stand-in network whose answers are known: it reads them off the sacs' brightness."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine
from torch import nn

from custom_components.errors import UserError
from custom_components.inferers import ScanInferer
from custom_components.inferers.pointed import PointedInferer
from custom_components.io import Volume
from custom_components.io.points import Point
from custom_components.lesions.corrections import follow
from custom_components.lesions.evidence import Evidence, lesions_in
from custom_components.lesions.pieces import values_at
from custom_components.model.pipeline import Pipeline
from custom_components.tasks import HeadTask
from custom_components.transforms import LoadScand, MeasureMaskd, RestoreMaskd, ToWorkingGridd
from custom_components.transforms.steps import mask_of
from custom_components.workflows.label.clicks import follow_clicks
from tests.io.writers import AXIS_ORDERS, write_nifti

SURE, DOUBTFUL, FAINT, UNSEEN, GIANT = (10, 10, 10), (10, 24, 10), (10, 38, 10), (10, 38, 24), (32, 22, 28)
ARTERY, BRAIN, BONE = (40, 42, 6), (24, 6, 6), (40, 6, 6)
# Each place's radius in mm, HU, and probability without a pointer.
SACS = {SURE: (3, 400, 0.95), DOUBTFUL: (4, 450, 0.7), FAINT: (2.5, 500, 0.4), UNSEEN: (3.5, 550, 0.02)}
SACS[GIANT] = (12.5, 600, 0)
WINDOW, PATCH, TASK = (0, 2000), (16, 16, 16), HeadTask()
AFFINE = np.diag([1.0, 1, 1, 1])


class Reader(nn.Module):
    takes_any_size = True

    def __init__(self, takes_points):
        super().__init__()
        self.takes_points, self.unused = takes_points, nn.Parameter(torch.zeros(1))

    def forward(self, x):
        hu, probability = x[:, :1] * WINDOW[1], torch.full_like(x[:, :1], 1e-4)
        for _, sac_hu, unaided in SACS.values():
            is_sac = (hu - sac_hu).abs() < 1
            is_pointed = x.shape[1] == 2 and (x[:, 1:] * is_sac).max() > 0.85
            probability[is_sac] = 0.99 if is_pointed else max(unaided, 1e-4)
        return torch.cat([1 - probability, probability], 1).log()


def ball(centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices((48, 48, 44)), 0, -1) - centre, axis=-1) <= radius


def sac(centre):
    return ball(centre, SACS[centre][0])


@pytest.fixture(scope="module")
def infer(tmp_path_factory):
    hu = 35 + 250 * ball(ARTERY, 3) + 1400 * ball(BONE, 3)
    for centre, (_, sac_hu, _) in SACS.items():
        hu[sac(centre)] = sac_hu
    path = write_nifti(tmp_path_factory.mktemp("scan") / "a.nii.gz", hu.astype(np.int16), AFFINE, order=AXIS_ORDERS[28])

    def infer(*points, takes_points=True, cut=0.8, extra=()):
        data = {"image": path, "points": [Point(*point) for point in points]}
        before = [LoadScand(), ToWorkingGridd((1, 1, 1), WINDOW)]
        after = [RestoreMaskd(1, min_confidence=cut), MeasureMaskd(TASK.describe, lambda: ({}, [])), *extra]
        data = Pipeline(before, ScanInferer(1, PATCH, 0), [Reader(takes_points)], after, PATCH).run(data)
        everywhere = apply_affine(AFFINE, np.argwhere(np.ones(hu.shape)))
        return values_at(mask_of(data), everywhere).reshape(hu.shape) > 0, data["result"], data

    return infer


def summary(result):
    return [(pytest.approx(lesion["confidence"], abs=0.002), lesion["pointed"]) for lesion in result["lesions"]]


def test_what_is_under_the_cut_is_listed_most_confident_first(infer):
    mask, result, _ = infer()
    assert np.array_equal(mask, sac(SURE)) and summary(result) == [(0.95, False)]
    for number, (candidate, centre) in enumerate(zip(result["candidates"], (DOUBTFUL, FAINT), strict=True), start=1):
        radius, _, confidence = SACS[centre]
        assert candidate == {
            "number": number,
            "confidence": pytest.approx(confidence, abs=0.002),
            "point_ras_mm": list(centre),
            "max_diameter_mm": pytest.approx(2 * radius, abs=0.6),
            "volume_mm3": sac(centre).sum(),
        }
    undecided = sac(DOUBTFUL).sum() + sac(FAINT).sum()
    assert result["model_doubt"] == pytest.approx(undecided / (undecided + sac(SURE).sum()), abs=0.001)
    assert [row["candidate_count"] for row in TASK.layout.rows(result)] == [2]


def test_lower_cut_turns_a_candidate_into_a_lesion_of_the_same_confidence(infer):
    confidence = infer()[1]["candidates"][0]["confidence"]
    mask, result, _ = infer(cut=confidence)
    assert np.array_equal(mask, sac(SURE) | sac(DOUBTFUL)) and len(result["candidates"]) == 1
    assert result["lesions"][0]["confidence"] == confidence


@pytest.mark.parametrize("takes_points", [True, False])
def test_candidates_point_accepts_it(infer, takes_points):
    points = [("aneurysm", tuple(one["point_ras_mm"])) for one in infer()[1]["candidates"]]
    mask, result, _ = infer(*points, takes_points=takes_points)
    assert np.array_equal(mask, sac(SURE) | sac(DOUBTFUL) | sac(FAINT))
    assert summary(result) == [(0.7, True), (0.95, False), (0.4, True)] and result["candidates"] == []


@pytest.mark.parametrize(("centre", "offset"), [(UNSEEN, (2, -1, 0.4)), (GIANT, (-9, 3, 5))])
def test_point_outlines_a_lesion_that_the_model_missed_even_if_it_is_wider_than_a_patch(infer, centre, offset):
    mask, result, _ = infer(("aneurysm", tuple(np.add(centre, offset))))
    assert np.array_equal(mask, sac(SURE) | sac(centre))
    assert summary(result) == [(SACS[centre][2], True), (0.95, False)] and len(result["candidates"]) == 2
    assert "cut_short" not in result["warning_codes"]


@pytest.mark.parametrize(("centre", "is_replaced"), [((10, 10, 11), True), ((10, 10, 16), False)])
def test_outline_replaces_the_lesion_at_its_point_but_not_a_neighbour(infer, monkeypatch, centre, is_replaced):
    outline = Volume(ball(centre, 1.5).astype(np.float32), AFFINE)
    monkeypatch.setattr(PointedInferer, "__call__", lambda *_: (outline, True))
    mask, result, _ = infer(("aneurysm", tuple(np.subtract(centre, (0, 0, 1.6)))))
    assert np.array_equal(mask, ball(centre, 1.5) | (sac(SURE) & (not is_replaced)))
    assert [lesion["pointed"] for lesion in result["lesions"]] == [False] * (not is_replaced) + [True]


def test_network_of_one_size_says_that_a_wider_lesion_is_cut_short(infer, monkeypatch):
    monkeypatch.setattr(Reader, "takes_any_size", False)
    assert "cut_short" in infer(("aneurysm", GIANT))[1]["warning_codes"]


def test_not_aneurysm_drops_a_lesion_or_a_candidate_and_says_what_it_did(infer):
    mask, result, _ = infer(*(("not_aneurysm", place) for place in ((10, 10, 14), DOUBTFUL, BRAIN, ARTERY)))
    assert not mask.any() and [one["point_ras_mm"] for one in result["candidates"]] == [list(FAINT)]
    assert [code for code in result["warning_codes"] if "point" in code] == [
        "dropped_at_point",
        *["nothing_at_point"] * 2,
    ]
    assert any(f"dropped a lesion of {sac(SURE).sum()} mm³" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([("aneurysm", BRAIN)], "on no vessel: the scan has 35 HU"),
        ([("aneurysm", BONE)], "bone or metal"),
        ([("aneurysm", (-10, -10, 10))], r"RAS \(-10.0, -10.0, 10.0\) lies outside the scan.*not LPS"),
        ([("not_aneurysm", (10, 10, 44))], "outside the scan"),
        ([("aneurysm", UNSEEN), ("not_aneurysm", (11, 38, 24))], "another point calls an aneurysm"),
    ],
)
def test_impossible_point_is_refused(infer, points, cause):
    with pytest.raises(UserError, match=cause):
        infer(*points)


@pytest.mark.parametrize(
    ("place", "takes_points", "cause"), [(ARTERY, True, "sees no aneurysm"), (UNSEEN, False, "takes no points")]
)
def test_no_lesion_is_invented(infer, place, takes_points, cause):
    mask, result, _ = infer(("aneurysm", place), takes_points=takes_points)
    assert np.array_equal(mask, sac(SURE))
    assert cause in result["warnings"][result["warning_codes"].index("nothing_at_point")]


def test_what_a_users_step_removes_is_a_candidate_and_a_point_brings_it_back(infer):
    wiped = partial(infer, extra=[lambda data: data | {"pred": data["pred"] * 0}])
    assert wiped()[1]["candidates"][0]["point_ras_mm"] == list(SURE)
    assert np.array_equal(wiped(("aneurysm", SURE))[0], sac(SURE))


def test_measuring_a_pointed_mask_again_with_its_evidence_changes_nothing(infer):
    _, result, data = infer(("aneurysm", UNSEEN), ("not_aneurysm", SURE))
    known = {"model": {}, "warnings": data["warnings"], "evidence": data["evidence"], "points": data["points"]}
    assert TASK.describe("a", mask_of(data), data["scan"], **known).as_json() == result


def test_points_on_another_tools_mask_drop_and_mark_but_add_nothing():
    mask = Volume((sac(SURE) | sac(DOUBTFUL) | sac(FAINT)).astype(np.uint8), AFFINE)
    points = [Point("not_aneurysm", DOUBTFUL), Point("aneurysm", FAINT), Point("aneurysm", UNSEEN)]
    followed = follow(points, mask, keep_outlines=True)
    evidence = Evidence(lesions=lesions_in(followed.mask, None, followed.pointed)).as_json()
    described = TASK.describe("a", followed.mask, None, warnings=followed.warnings, evidence=evidence)
    result = described.as_json()
    assert np.array_equal(described.mask.array, sac(SURE) | sac(FAINT)) and mask.array[DOUBTFUL]
    assert [(lesion["confidence"], lesion["pointed"]) for lesion in result["lesions"]] == [(None, False), (None, True)]
    assert "model" in result["lesions"][0]["reasons"]["confidence"]
    assert result["warning_codes"] == ["dropped_at_point", "nothing_at_point"]
    assert (result["model_doubt"], result["candidates"]) == (None, [])
    assert {row["candidate_count"] for row in TASK.layout.rows(result)} == {None}


SLICER = {"client_id": "user-xyz", "result_extension": ".nrrd"}
NEW_SLICER, OLD_SLICER = (SLICER | {"slicer_release": release} for release in ("5.8 or later", "5.6 or earlier"))


@pytest.mark.parametrize(("client", "reverses"), [({}, False), (NEW_SLICER, True), (OLD_SLICER, False)])
def test_click_lands_whether_or_not_slicer_has_reversed_a_left_handed_file(infer, client, reverses):
    data = infer()[2]
    scan = data["scan"]
    assert np.linalg.det(scan.affine) < 0
    i, j, k = np.linalg.solve(scan.affine, [*UNSEEN, 1])[:3].round().astype(int).tolist()
    request = client | {"foreground": [[i, j, scan.array.shape[2] - 1 - k if reverses else k]]}
    mask = mask_of(follow_clicks(data | request, [Reader(True)], PATCH))
    assert np.array_equal(mask.array > 0, np.isin(scan.array, (SACS[SURE][1], SACS[UNSEEN][1])))


@pytest.mark.parametrize(("key", "place"), [("foreground", UNSEEN), ("background", SURE)])
@pytest.mark.parametrize(
    ("client", "reverses"), [({}, False), (NEW_SLICER, True), (OLD_SLICER, False), (SLICER, False)]
)
def test_click_that_misses_does_not_act_on_the_mirrored_slice(infer, client, reverses, key, place):
    data = infer()[2]
    i, j, k = np.linalg.solve(data["scan"].affine, [*place, 1])[:3].round().astype(int).tolist()
    request = client | {key: [[i, j, k if reverses else data["scan"].array.shape[2] - 1 - k]]}
    with suppress(UserError):  # unless a candidate lies where the click is
        assert np.array_equal(mask_of(follow_clicks(data | request, [Reader(True)], PATCH)).array, mask_of(data).array)


def test_slicers_click_in_a_left_handed_file_is_refused_while_its_release_is_unknown(infer):
    with pytest.raises(UserError, match="set slicer_release"):
        follow_clicks(infer()[2] | SLICER | {"foreground": [[10, 10, 10]]}, [Reader(True)], PATCH)


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [([[0, 0, 0]], "changed nothing.*Delete"), ([1, 2, 3], "voxel indices"), ([[1], "a"], "indices")],
)
def test_click_that_does_nothing_is_refused(infer, clicks, cause):
    with pytest.raises(UserError, match=cause):
        follow_clicks(infer()[2] | {"background": clicks}, [Reader(True)], PATCH)
