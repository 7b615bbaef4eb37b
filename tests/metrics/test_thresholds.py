"""Every threshold of the curve, as printed, gives its sensitivity and false positives in a new run."""

import json

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage

from custom_components.io import Volume
from custom_components.lesions.evidence import Evidence
from custom_components.metrics.cases import score_lesions
from custom_components.metrics.froc import froc
from custom_components.morphometry import measure_lesions
from custom_components.transforms import RestoreMaskd
from custom_components.transforms.steps import as_pred, evidence_of, mask_of

WORKING = np.diag([0.5, 0.5, 0.5, 1])
SCAN = Volume(
    np.zeros((28, 28, 10), np.int16), np.array([[-0.7, 0, 0, 19], [0, 0.7, 0, 0], [0, 0, 2, 0.3], [0, 0, 0, 1]])
)
ALL_NEIGHBOURS = np.ones((3, 3, 3))
OWN_THRESHOLD = 0.75


def case(seed):
    """Crowded marks of every confidence. On thick slices some vanish, some merge, and some graze a lesion."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(40, 40, 40)), 1.5, mode="wrap")
    probability = 1 / (1 + np.exp(-2.5 * (noise / noise.std() - 2.1)))
    noise = ndimage.gaussian_filter(rng.normal(size=SCAN.array.shape), (2, 2, 0.7), mode="wrap")
    return probability.astype(np.float32), Volume((noise > 1.5 * noise.std()).astype(np.uint8), SCAN.affine)


def segmented(probability, threshold):
    pred = MetaTensor(torch.from_numpy(probability)[None], torch.from_numpy(WORKING))
    return RestoreMaskd(1, min_confidence=threshold)({"pred": pred, "scan": SCAN})


def record(data, label):
    mask = mask_of(data)
    stored = json.dumps(evidence_of(data).as_json())
    truth = measure_lesions(label.array, label.affine)
    return score_lesions(mask, label, None, truth, Evidence.from_json(json.loads(stored)))


def counted(mask, label):
    """The lesions found, all lesions, and the false positives."""
    (pieces, count), (lesions, total) = (ndimage.label(one.array, ALL_NEIGHBOURS) for one in (mask, label))
    both = (pieces > 0) & (lesions > 0)
    return len(set(lesions[both])), total, count - len(set(pieces[both]))


@pytest.mark.parametrize("seed", range(2))
def test_each_threshold_gives_what_the_curve_says(seed):
    cases = [case([seed, number]) for number in range(2)]
    curve = froc([record(segmented(probability, OWN_THRESHOLD), label) for probability, label in cases])["curve"]
    assert len(curve) > 20 and 0.5 <= curve[-1]["min_confidence"] < OWN_THRESHOLD
    for point in curve:
        printed = float(f"{point['min_confidence']:.4f}")
        found, total, false = np.sum([counted(mask_of(segmented(one, printed)), label) for one, label in cases], axis=0)
        assert (point["sensitivity"], point["false_positives_per_scan"]) == (found / total, false / 2)


def test_a_mask_that_a_later_step_changed_gives_no_lower_thresholds():
    probability, label = case(0)
    data = segmented(probability, OWN_THRESHOLD)
    pieces, _ = ndimage.label(mask_of(data).array, ALL_NEIGHBOURS)
    changed = data | {"pred": as_pred(Volume((pieces > 1).astype(np.uint8), SCAN.affine))}
    result = froc([record(changed, label)])
    assert not result["is_whole"] and result["curve"][-1]["min_confidence"] >= OWN_THRESHOLD


def test_a_confidence_is_the_highest_printed_threshold_that_keeps_its_lesion():
    probability = np.zeros((40, 40, 40), np.float32)
    probability[10:20, 10:20, 10:20] = 0.9  # a little less than 0.9 in single precision
    assert [lesion.confidence for lesion in evidence_of(segmented(probability, 0.9)).lesions] == [0.9]
