import numpy as np

from custom_components.io import Volume
from custom_components.io.points import Point
from custom_components.lesions.evidence import Candidate, Evidence, Lesion, Outline
from custom_components.metrics.cases import score_lesions
from custom_components.metrics.froc import froc
from custom_components.morphometry import measure_lesions
from custom_components.reports.evaluation.surface_errors import lesion_pairs

AFFINE = np.diag([-1.0, 1, 1, 1])


def balls(*pairs):
    x, y, z = np.indices((90, 16, 16))
    inside = [(x - at) ** 2 + (y - 8) ** 2 + (z - 8) ** 2 <= radius**2 for at, radius in pairs]
    return Volume(np.any(inside, 0).astype(np.uint8), AFFINE)


def scored(**changes):
    """Three lesions: one found, one only a candidate and one missed. The largest piece and a candidate are false."""
    true, predicted = balls((10, 3), (25, 4), (40, 2)), balls((11, 3), (60, 5))
    marks = {0.9: (11, 3), 0.95: (60, 5), 0.6: (26, 2), 0.55: (80, 2)}
    evidence = {
        "model_doubt": 0.1,
        "lesions": [Lesion((-11, 8, 8), 0.9, False), Lesion((-60, 8, 8), 0.95, False)],
        "candidates": [Candidate(0.6, (-26, 8, 8), 4, 30), Candidate(0.55, (-80, 8, 8), 4, 30)],
        "outlines": [Outline.of(balls(ball), confidence) for confidence, ball in marks.items()],
    }
    ours, theirs = (measure_lesions(mask.array, AFFINE) for mask in (predicted, true))
    return score_lesions(predicted, true, ours, theirs, Evidence(**evidence | changes)), ours, theirs


def test_curve_counts_lesions_and_candidates_as_the_cut_falls():
    clean = {"lesions": [], "false_positives_at": [], "lowest_in_mask": None, "has_every_threshold": True}
    result = froc([scored()[0], clean])
    points = [(p["min_confidence"], p["false_positives_per_scan"], p["sensitivity"]) for p in result["curve"]]
    assert points == [(0.95, 0.5, 0), (0.9, 0.5, 1 / 3), (0.6, 0.5, 2 / 3), (0.55, 1, 2 / 3)]
    best = {rate: (point["sensitivity"], point["min_confidence"]) for rate, point in result["at_most"].items()}
    assert (best["0.25"], best["0.5"], best["8"]) == ((0, None), (2 / 3, 0.6), (2 / 3, 0.6))


def test_curve_of_masks_alone_ends_at_their_threshold():
    result = froc([scored()[0], scored(outlines=None)[0]])
    assert [point["min_confidence"] for point in result["curve"]] == [0.95, 0.9] and not result["is_whole"]


def test_no_curve_without_a_model_or_after_points():
    for changes in ({"model_doubt": None}, {"lesions": []}, {"followed": [Point("aneurysm", (-11, 8, 8))]}):
        assert froc([scored()[0], scored(**changes)[0]]) is None


def test_picture_shows_false_marks_and_has_the_reports_numbers():
    scores, ours, theirs = scored()
    pairs = lesion_pairs(ours.surfaces, theirs.surfaces, scores)
    assert [pair.title.partition(": ")[0] for pair in pairs] == ["missed", "lesion 2", "missed", "lesion 1"]
    assert pairs[0].title.endswith("at RAS (-25, 8, 8)") and pairs[3].title.endswith("false mark")
    centres = [pairs[1].predicted.centroid[0], pairs[1].true.centroid[0], pairs[3].predicted.centroid[0]]
    np.testing.assert_allclose(centres, [-11, -10, -60], atol=0.1)
