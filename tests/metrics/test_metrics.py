import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance
from scipy import ndimage, stats

from custom_components.io import Volume
from custom_components.metrics import SCORES, match_lesions, score_masks
from custom_components.metrics.statistics import agreement, bootstrap_interval, describe, holm, paired_p_value


def blob(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 20, 16)), 2) > 0.04


def test_overlap_scores_equal_a_worked_example():
    true, predicted = np.zeros((2, 10, 10, 10), bool)
    true[2:6, 2:7, 2:7], predicted[3:9, 2:7, 2:7] = True, True  # 100 and 150 voxels, 75 shared
    scores = score_masks(predicted, true, np.eye(4))
    expected = {"dice": 0.6, "rve": 0.5, "sensitivity": 0.75, "specificity": 825 / 900}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(3))
def test_distances_equal_monais_in_millimetres(seed):
    spacing = [0.6, 0.9, 2.5]
    masks = blob(seed), blob(seed + 10)
    scores = score_masks(*masks, np.diag([*spacing, 1]))
    batch = [torch.from_numpy(mask)[None, None] for mask in masks]
    hd95 = compute_hausdorff_distance(*batch, True, percentile=95, spacing=spacing)
    assd = compute_average_surface_distance(*batch, True, symmetric=True, spacing=spacing)
    assert (scores["hd95_mm"], scores["assd_mm"]) == pytest.approx((hd95.item(), assd.item()), rel=1e-5)


def test_distance_follows_a_sheared_grid():
    true, predicted = np.zeros((2, 9, 9, 9), bool)
    true[1, 1, 1], predicted[1, 2, 5] = True, True
    affine = np.eye(4)
    affine[1, 2] = 0.5
    assert score_masks(predicted, true, affine)["hd95_mm"] == pytest.approx(5)


def test_empty_masks_follow_the_rule():
    empty, full = np.zeros_like(blob(0)), blob(0)
    assert score_masks(empty, empty, np.eye(4)) == dict.fromkeys(SCORES)
    missed, false = score_masks(empty, full, np.eye(4)), score_masks(full, empty, np.eye(4))
    assert [missed[name] for name in SCORES] == [0, None, None, 1, 0, 1]
    assert [false[name] for name in SCORES] == [0, None, None, None, None, pytest.approx(1 - full.mean())]


def test_lesions_are_26_connected_and_found_by_any_overlap():
    true, predicted = np.zeros((2, 20, 5, 5), bool)
    true[1, 1, 1] = true[2, 2, 2] = true[6, 1, 1] = true[8, 1, 1] = true[12, 1, 1] = True
    predicted[2, 2, 2] = predicted[6:9, 1, 1] = predicted[13, 1, 1] = predicted[18, 1, 1] = True
    matches = match_lesions(Volume(predicted, np.eye(4)), Volume(true, np.eye(4)))
    assert (len(matches.partners), matches.found, len(matches.false_positives)) == (4, 3, 2)


TRUE = np.random.default_rng(0).uniform(30, 70, 25)
PREDICTED = 0.9 * TRUE + np.random.default_rng(1).normal(6, 2, 25)


def test_agreement_equals_scipys():
    slope, intercept = np.polyfit(TRUE, PREDICTED, 1)
    bias, sd = np.mean(PREDICTED - TRUE), stats.tstd(PREDICTED - TRUE)
    expected = [25, stats.pearsonr(TRUE, PREDICTED)[0], slope, intercept, bias, bias - 1.96 * sd, bias + 1.96 * sd]
    assert list(agreement(TRUE, PREDICTED).values()) == pytest.approx(expected)


@pytest.mark.parametrize(("true", "predicted"), [([], []), ([1], [2]), ([1, 2], [1, 3]), ([1, 1, 1], [1, 2, 3])])
def test_too_little_data_gives_no_correlation(true, predicted):
    assert agreement(true, predicted)["pearson_r"] is None


def test_bootstrap_interval_is_scipys():
    expected = stats.bootstrap([TRUE], np.mean, method="percentile", random_state=0).confidence_interval
    assert bootstrap_interval(TRUE) == pytest.approx(tuple(expected), abs=0.25)


def test_wilcoxon_is_two_sided_and_paired():
    assert paired_p_value([1, 20, 3, 40, 5, 60], [1.1, 20.2, 3.3, 40.4, 5.5, 60.6]) == pytest.approx(2 / 2**6)
    assert paired_p_value([1, 2], [1, 2]) == 1


def test_holm_equals_a_worked_example():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_description_skips_what_does_not_exist():
    assert describe([1, None, 3]) == {"mean": 2, "sd": pytest.approx(2**0.5), "median": 2, "count": 2}
