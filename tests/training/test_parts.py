from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from custom_components.datasets.split import split_cases
from custom_components.errors import UserError
from custom_components.io import LabelledCase, Source, Volume
from custom_components.model.store import network_of
from custom_components.training.cache import CachedCase
from custom_components.training.objective import Objective
from custom_components.training.patches import Patches
from custom_components.training.progress import REFINEMENT, WARM_UP, Progress
from custom_components.workflows.crossval import assign_folds
from tests.toys import AORTA, BOTH, HEAD, TASKS, TINY, parts_of, recipe_of, toy_scan

NOWHERE = Source("", Path(), ())


def cases_of(patients, splits=None):
    splits = splits or [None] * len(patients)
    return [LabelledCase(str(n), NOWHERE, NOWHERE, *pair) for n, pair in enumerate(zip(patients, splits, strict=True))]


def digests_of(cases):
    return [case.name for case in cases]


@pytest.mark.parametrize(("count", "expected"), [(1, (1, 0, 0)), (2, (1, 1, 0)), (10, (7, 2, 1)), (284, (199, 57, 28))])
def test_split_follows_its_ratios(count, expected):
    cases = cases_of([None] * count)
    splits = split_cases(cases, digests_of(cases), (7, 2, 1), 0)
    assert tuple(map(splits.count, ("train", "val", "test"))) == expected
    assert count < 10 or splits != split_cases(cases, digests_of(cases), (7, 2, 1), 1)


@given(st.lists(st.tuples(st.sampled_from("abcdefghijkl"), st.integers(0, 60)), min_size=1), st.integers(0, 99))
def test_no_patient_or_copy_is_on_two_sides(scans, seed):
    scans = [*scans, ("y", 100), ("z", 101)]
    cases, digests = cases_of([patient for patient, _ in scans]), [f"#{content}" for _, content in scans]
    for sides in (split_cases(cases, digests, (7, 2, 1), seed), assign_folds(cases, digests, 3, seed)):
        for column in (0, 1):
            keys = [scan[column] for scan in scans]
            assert len(set(zip(keys, sides, strict=True))) == len(set(keys))


def test_stated_split_is_kept_and_gains_validation():
    cases = cases_of(list("abcdeff"), ["train"] * 5 + ["test", None])
    splits = split_cases(cases, digests_of(cases), (7, 2, 1), 0)
    assert sorted(splits[:5]) == ["train"] * 4 + ["val"] and splits[5:] == ["test"] * 2


def test_what_a_pretrained_model_learnt_cannot_validate():
    cases = cases_of([None] * 10)
    splits = split_cases(cases, digests_of(cases), (7, 2, 1), 0, {"train": list("0123456")})
    assert splits[:7] == ["train"] * 7 and sorted(splits[7:]) == ["test", "val", "val"]


@pytest.mark.parametrize(("epochs", "expected"), [(200, 180), (30, 27), (10, 9), (9, 9), (15, 14)])
def test_chamfer_joins_after_nine_tenths_rounded_up(epochs, expected):
    assert parts_of(HEAD)("loss").last_warm_up_epoch(epochs) == expected


@pytest.mark.parametrize(("refined", "winner"), [(0.9, REFINEMENT), (0.79, REFINEMENT), (0.7, WARM_UP)])
def test_last_phase_is_published_unless_clearly_worse(refined, winner):
    progress = Progress({}, {}, {}, 10, 9)
    for phase, dice in ((WARM_UP, 0.8), (WARM_UP, 0.6), (REFINEMENT, refined), (REFINEMENT, 0.1)):
        progress.offer(phase, {"aneurysm": dice}, {})
    assert (progress.winner()["phase"], progress.best[WARM_UP]["score"]) == (winner, 0.8)


@pytest.mark.parametrize(("epoch", "expected"), [(1, 0.4), (30, 0.4), (31, 0.32), (61, 0.256)])
def test_coarse_heads_fade_every_30_epochs(epoch, expected):
    loss = parts_of(AORTA)("loss")
    loss.start_epoch(epoch)
    assert loss.coarse_weight == pytest.approx(expected)


def test_box_that_covers_the_patch_gives_the_dense_loss():
    recipe = recipe_of(AORTA, **TINY[AORTA] | {"box_size": (32, 32)})
    network, image = network_of(recipe), torch.rand(2, 1, 32, 32, 16)
    batch = image, (image * 3).byte(), torch.zeros(2, 2, dtype=torch.long), torch.ones(2, 3)
    loss = parts_of(AORTA)("loss")
    torch.testing.assert_close(Objective(network, loss, recipe.box_size)(*batch), Objective(network, loss)(*batch))


def test_refinement_is_nine_parts_dice_and_one_part_chamfer():
    objective = Objective(torch.nn.Identity(), loss := parts_of(HEAD)("loss"))
    logits, spacing = torch.randn(1, 2, 12, 12, 12), torch.tensor([[1.0, 2.0, 3.0]])
    label = torch.rand(1, 1, 12, 12, 12) > 0.99
    loss.start_epoch(190, refining=True)
    expected = 0.9 * loss.region(logits, label) + 0.1 * loss.surface(logits, label, spacing)
    torch.testing.assert_close(objective(logits, label, None, spacing), expected)


@pytest.mark.parametrize("bundle", BOTH)
def test_label_stays_on_its_object_through_every_augmentation(bundle, tmp_path):
    part = parts_of(bundle, **TINY[bundle], rotation_degrees=40, mirror=True, intensity_scale=0.05)
    recipe = part("recipe")
    hu, label, affine = toy_scan(bundle)
    case = CachedCase(tmp_path / "case")
    case.store(Volume(hu, affine), Volume(label, affine), part("train#preprocessing"), TASKS[bundle], {})
    patches = [Patches([case], recipe, 0, part("train#random_transforms"))[1, place, 0] for place in range(40)]
    image, classes = (torch.stack([patch[key] for patch in patches]) for key in ("image", "label"))
    bright = image * np.ptp(recipe.window) + recipe.window[0] > (330 if bundle == HEAD else 270)
    assert 2 * (bright & (classes == 1)).sum() / (bright.sum() + (classes == 1).sum()) > 0.9
    assert (classes.flatten(1).amax(1) > 0).float().mean() > 0.4


def test_clicks_lie_in_the_label_or_on_a_vessel_of_an_empty_patch(tmp_path):
    part = parts_of(HEAD, **TINY[HEAD], rotation_degrees=40, mirror=True)
    recipe, (hu, label, affine) = part("recipe"), toy_scan(HEAD, shape=(43, 39, 80))
    case = CachedCase(tmp_path / "case")
    case.store(Volume(hu, affine), Volume(label, affine), part("train#preprocessing"), TASKS[HEAD], {})
    patches = Patches([case], recipe, 0, part("train#random_transforms"), with_clicks=True)
    clicked = {True: [], False: []}
    for place in range(250):
        (image, hint), classes = (patch := patches[1, place, 0])["image"], patch["label"]
        clicked[bool(classes.any())].append(bool(hint.any()))
        if hint.any():
            assert hint.max() > 0.9
            assert classes.flatten()[hint.argmax()] if classes.any() else image.flatten()[hint.argmax()] > 0.21
    assert np.mean(clicked[True]) == pytest.approx(0.3, abs=0.1) and 0 < np.mean(clicked[False]) < 0.15
    assert torch.equal(patches[1, place, 0]["image"], patch["image"])


def test_epoch_draws_each_case_the_stated_number_of_times():
    patches = Patches([None] * 5, recipe_of(HEAD, patches_per_scan=4, batch_size=4), seed=0)
    first, second = ([draw[2] for batch in patches.batches(range(n, n + 1)) for draw in batch] for n in (1, 2))
    assert np.bincount(first).tolist() == [4] * 5 and first != second


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network_name": "os.system"}, "must be built in"),
        ({"spacing": "$__import__('os')"}, "spacing must be"),
        ({"window": [900, -100]}, "low and a higher"),
        ({"epochs": 2.5}, "whole number"),
        ({"network_args": {"use_tf": False}}, "Did you mean use_ft"),
        ({"network_args": {"use_ft": "@other"}}, "true or false"),
    ],
)
def test_recipe_is_plain_validated_data(changes, message):
    with pytest.raises(UserError, match=message):
        network_of(recipe_of(HEAD, **changes))
