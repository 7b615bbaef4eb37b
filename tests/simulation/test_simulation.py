import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from custom_components.errors import UserError
from custom_components.io import Volume, find_labelled, read_scan, source_of
from custom_components.simulation.aorta import draw_aorta, paint_aorta
from custom_components.simulation.body import draw_spine
from custom_components.simulation.canvas import Canvas
from custom_components.simulation.head.arteries import draw_arteries
from custom_components.simulation.head.blood import paint_arteries
from custom_components.simulation.head.sacs import draw_sacs
from custom_components.simulation.head.skull import paint_skull
from custom_components.simulation.manifest import is_simulated
from custom_components.simulation.simulators import simulate_case
from custom_components.workflows.simulate import simulate
from tests.toys import AORTA, BOTH, HEAD, TASKS


def simulated(bundle, seed, **options):
    return simulate_case(TASKS[bundle], seed, **options)


case = cache(simulated)


def best_threshold_dice(hu, mask):
    """Over every window of 10 HU steps, each scan's own best: more than one threshold could ever do."""
    edges = np.arange(-1030, 3090, 10)
    inside, everything = (np.r_[0, np.histogram(values, edges)[0].cumsum()] for values in (hu[mask], hu))
    hits, marked = (counts[None] - counts[:, None] for counts in (inside, everything))
    return (2 * hits / (np.abs(marked) + mask.sum())).max()


@pytest.mark.parametrize(("bundle", "value", "limit"), [(HEAD, 1, 0.15), (AORTA, 1, 0.75), (AORTA, 2, 0.15)])
def test_thresholding_fails(bundle, value, limit):
    cases = [case(bundle, seed) for seed in range(5)]
    scores = [best_threshold_dice(s.array, label.array == value) for s, label in cases if (label.array == value).any()]
    print(f"{bundle}, label {value}: the best window's Dice is {np.mean(scores):.3f}, from {np.round(scores, 3)}")
    assert len(scores) >= 3
    assert np.mean(scores) < limit


@pytest.mark.parametrize("bundle", BOTH)
def test_scan_is_a_function_of_its_seed(bundle):
    assert np.array_equal(simulated(bundle, 1)[0].array, case(bundle, 1)[0].array)
    assert not np.array_equal(case(bundle, 1)[0].spacing, case(bundle, 2)[0].spacing)


def test_tube_has_the_volume_of_a_capsule():
    canvas = Canvas([-20] * 3, [20] * 3, [0.7, 0.8, 1.1], np.random.default_rng(0))
    tube = canvas.tubes(np.array([[-6, -8, 0, 5], [6, 8, 0, 5]]))
    assert canvas.cover(tube).sum() * 0.7 * 0.8 * 1.1 == pytest.approx(np.pi * 25 * (20 + 20 / 3), rel=0.02)


def test_heads_have_none_to_several_aneurysms_of_3_to_25_mm():
    heads = [draw_sacs(np.random.default_rng(seed)) for seed in range(300)]
    line = np.linspace([-20, 0, 0], [20, 0, 0], 401)
    sizes = [np.ptp(line[sac.distance(line) < 0, 0]) for sacs in heads for sac in sacs]
    assert {len(sacs) for sacs in heads} == {0, 1, 2, 3, 4}
    assert 1.5 < min(sizes) < 3 and 5 < np.median(sizes) < 8 and 18 < max(sizes) < 32


@pytest.mark.parametrize("seed", range(6))
def test_each_sac_is_solid_blood_on_an_artery(seed):
    rng = np.random.default_rng(seed)
    canvas = Canvas([-30, -25, -25], [30, 30, 25], [0.5] * 3, rng)
    canvas.hu[:] = 35
    label = paint_arteries(canvas, draw_arteries(rng), draw_sacs(rng, 3), 400) > 0
    sacs, count = ndimage.label(label)
    blood, _ = ndimage.label(canvas.hu > 130, np.ones((3, 3, 3)))
    assert 1 <= count <= 3 and np.array_equal(ndimage.binary_fill_holes(label), label)
    for number in range(1, count + 1):
        tree = blood == np.bincount(blood[sacs == number]).argmax()
        assert tree[sacs == number].mean() > 0.95 and np.sum(tree & ~label) > 2000


def test_iliac_sacs_widen_the_wall_and_hold_thrombus():
    spine = draw_spine(np.random.default_rng(0))
    pairs = [[draw_aorta(np.random.default_rng(seed), spine, share) for share in (0, 1)] for seed in range(8)]
    assert all(1.5 < (sick.outer[2] - well.outer[2])[:, 3].max() <= 16 for well, sick in pairs)
    gaps = [sick.outer[2] - sick.lumen[2] for _, sick in pairs]
    assert all((np.linalg.norm(gap[:, :3], axis=1) <= gap[:, 3] + 1e-9).all() for gap in gaps)
    assert sum(gap.any() for gap in gaps) >= 4


def test_aorta_is_one_piece_with_bright_lumen_and_dark_thrombus():
    for seed in range(5):
        scan, label = case(AORTA, seed)
        pieces, _ = ndimage.label(label.array > 0, np.ones((3, 3, 3)))
        assert np.bincount(pieces.ravel())[1:].max() > 0.97 * np.count_nonzero(pieces)
        assert np.median(scan.array[label.array == 1]) > 100
        core = ndimage.binary_erosion(label.array == 2)
        assert not core.any() or 15 < np.median(scan.array[core]) < 75


def test_some_aortas_have_a_second_sac_above_the_renal_arteries():
    rngs = [np.random.default_rng(seed) for seed in range(100)]
    radii = np.array([draw_aorta(rng, draw_spine(rng)).at(260)[3] for rng in rngs])
    assert 5 < np.count_nonzero(radii > 21) < 30  # no healthy one is that wide


def test_flat_thrombus_takes_from_the_lumen_and_leaves_the_outline():
    def label(flat):
        rng = np.random.default_rng(3)
        aorta = draw_aorta(rng, draw_spine(rng))
        return paint_aorta(Canvas([-80, -80, 0], [80, 100, 300], [2, 2, 3], rng), aorta, 300, flat_thrombus=flat)

    usual, flat = label(False), label(True)
    np.testing.assert_array_equal(flat > 0, usual > 0)
    assert (flat >= usual).all() and 0.4 < np.sum(flat == 1) / np.sum(usual == 1) < 0.97


def fine_texture(hu, where):
    return np.median(np.abs(np.diff(hu.astype(float), 2, axis=0, prepend=0, append=0))[where])


def test_thrombus_in_a_real_background_has_the_noise_of_the_tissue_around_it(real_data):
    background = read_scan(source_of(real_data / "abdomen_ct" / "whole.nii.gz"))
    scan, label = simulated(AORTA, 4, background=background)
    smooth = ndimage.gaussian_filter(scan.array.astype(float), 2)
    tissue = ndimage.binary_erosion((np.abs(smooth - 40) < 30) & (label.array == 0), iterations=2)
    thrombus = ndimage.binary_erosion(label.array == 2, iterations=2)
    assert fine_texture(scan.array, thrombus) == pytest.approx(fine_texture(scan.array, tissue), rel=0.15)


def whole_skull():
    paint_skull(canvas := Canvas([-90, -120, -70], [90, 95, 105], [1.5] * 3, np.random.default_rng(0)))
    return Volume(canvas.hu.astype(np.int16), canvas.affine)


@pytest.mark.parametrize("bundle", BOTH)
def test_background_is_moved_and_keeps_its_anatomy(bundle):
    """A simulated scan with a marker stands in for the user's own."""
    background = whole_skull() if bundle == HEAD else case(bundle, 0)[0]
    marked = Volume(np.where(background.array > 250, 2500, background.array), background.affine)
    first, second = (simulated(bundle, seed, background=marked)[0] for seed in (1, 2))
    assert np.count_nonzero(first.array > 1700) > 100 < np.count_nonzero(second.array > 1700)
    assert first.array.shape != second.array.shape


@pytest.mark.parametrize("bundle", BOTH)
def test_background_with_no_skeleton_is_refused(bundle):
    with pytest.raises(UserError, match="cannot be the background"):
        simulated(bundle, 0, background=Volume(np.full((60, 60, 60), 40, np.int16), np.diag([2, 2, 2, 1.0])))


def test_data_set_is_marked_as_simulated_and_never_overwritten(tmp_path):
    simulate(TASKS[HEAD], tmp_path, cases=1, seed=3)
    (only,), problems = find_labelled(tmp_path)
    assert not problems and is_simulated(only.image)
    beside = shutil.copytree(tmp_path / "imagesTr", tmp_path / "elsewhere" / "scans")
    assert not is_simulated(source_of(beside))
    shutil.copy(tmp_path / "simulation.json", beside)
    assert is_simulated(source_of(beside))
    with pytest.raises(UserError, match="already holds"):
        simulate(TASKS[HEAD], tmp_path, cases=1, seed=3, protocol="low_dose")


def test_inference_does_not_load_the_simulator():
    code = "import sys, custom_components.workflows.inference; sys.exit('custom_components.simulation' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
