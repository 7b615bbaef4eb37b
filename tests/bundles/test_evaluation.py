import shutil

import numpy as np
import pytest
from scipy import ndimage, stats

from custom_components.errors import UserError
from custom_components.inferers import ScanInferer, infer
from custom_components.io import read_scan, source_of
from custom_components.model import StoredModel
from custom_components.transforms import LoadScand, ToWorkingGridd
from custom_components.workflows.compare import compare
from custom_components.workflows.features import feature_row, picture_features
from tests.io.writers import AXIS_ORDERS, write_nifti
from tests.toys import (
    AORTA,
    BOTH,
    HEAD,
    TINY,
    cli,
    command,
    dice,
    read,
    run,
    succeeds,
    table,
    toy_scan,
    voxels,
    write_dataset,
)


@pytest.mark.parametrize("bundle", BOTH)
def test_model_is_scored_only_on_scans_it_has_not_seen_whatever_their_name_or_order(trained, bundle, tmp_path):
    _, model = trained(bundle)
    for seed in range(7):
        for part, array in zip(("images", "labels"), toy_scan(bundle, seed)[:2], strict=True):
            write_nifti(tmp_path / part / f"x{seed}.nii", array, toy_scan(bundle)[2], order=AXIS_ORDERS[17])
    out = tmp_path / "out"
    run(bundle, "evaluate", dataset_dir=tmp_path, ckpt_dir=model, output_dir=out)
    rows, split = table(out / "metrics.csv"), read(model / "run.json")["split"]
    assert list(rows[0]) == ["case", "label", "dice", "hd95_mm", "assd_mm", "rve", "sensitivity", "specificity"]
    assert {row["case"] for row in rows} == {"x6", split["test"][0].replace("Smith_", "x")}
    assert read(out / "summary.json")["left_out"] == {"train": 4, "val": 1}
    expected = dice(voxels(out / "x6/mask.nii.gz") == 1, voxels(tmp_path / "labels/x6.nii") == 1)
    assert float(next(row for row in rows if row["case"] == "x6")["dice"]) == pytest.approx(expected)
    assert (out / "x6/surfaces.png").exists()
    run(bundle, "evaluate", dataset_dir=tmp_path, ckpt_dir=model, output_dir=out, split="val", report=False)
    assert {row["case"] for row in table(out / "metrics.csv")} == {split["val"][0].replace("Smith_", "x")}


def test_data_set_of_only_training_scans_is_refused(trained, tmp_path):
    _, model = trained(HEAD)
    seeds = [int(name[-1]) for name in read(model / "run.json")["split"]["train"]]
    with pytest.raises(UserError, match="4 train"):
        run(
            HEAD,
            "evaluate",
            dataset_dir=write_dataset(tmp_path, HEAD, seeds),
            ckpt_dir=model,
            output_dir=tmp_path / "o",
        )


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Eight scans, the last two with no lesion, and three tools' masks for them."""
    folder = tmp_path_factory.mktemp("scored")
    data = write_dataset(folder / "data", HEAD, range(8))
    for seed in range(8):
        _, label, affine = toy_scan(HEAD, seed)
        label = label * (seed < 6)
        write_nifti(data / "labelsTr" / f"Smith_{seed}.nii.gz", label, affine)
        speck = np.zeros_like(label)
        speck[5:7, 20:22, 3:5] = seed in (1, 6)
        masks = {
            "near": np.roll(label, 1, 0),
            "far": np.roll(label, 2 + seed % 2, 1),
            "careless": (ndimage.binary_dilation(label) * (seed > 0) | speck).astype(np.uint8),
        }
        for tool, mask in masks.items():
            write_nifti(folder / "masks" / tool / f"Smith_{seed}.nii.gz", mask, affine)
    for tool in masks:
        flags = {"prediction_dir": folder / "masks" / tool, "output_dir": folder / tool, "report": False}
        run(HEAD, "evaluate", dataset_dir=data, **flags)
    return folder


def test_misses_false_marks_and_lesions_are_counted_apart(scored):
    summary = read(scored / "careless" / "summary.json")
    label, lesions = summary["labels"]["aneurysm"], summary["lesions"]
    assert (label["missed_cases"], label["falsely_marked_cases"], label["both_empty_cases"]) == (1, 1, 1)
    assert (label["dice"]["count"], label["hd95_mm"]["count"]) == (7, 5)
    assert (lesions["sensitivity"], lesions["false_positives_per_scan"]) == (5 / 6, 2 / 8)
    assert lesions["by_diameter"]["7 to 10 mm"]["lesions"] == lesions["from_0.1_cc"]["lesions"] == 6
    rows = table(scored / "careless" / "metrics.csv")
    assert (rows[0]["dice"], rows[0]["hd95_mm"], rows[7]["dice"]) == ("0.0", "", "")


def test_agreement_shows_a_dilated_mask_as_bias(scored):
    dilated, moved = (read(scored / tool / "summary.json")["agreement"] for tool in ("careless", "near"))
    assert dilated["lesion.max_diameter_mm"]["bias"] == pytest.approx(1.8, abs=0.4)
    assert [moved["lesion.volume_mm3"][key] for key in ("bias", "slope", "pearson_r")] == pytest.approx([0, 1, 1])


def test_comparison_equals_scipys_and_ranks_a_miss_as_the_worst_distance(scored):
    succeeds(cli("compare", "near", "far", "careless", "--output_dir", "compared"), scored)
    rows = {(row["run"], row["metric"]): row for row in table(scored / "compared" / "comparison.csv")}
    assert list(rows["near", "dice"]) == ["run", "label", "metric", "mean", "difference", "p_value", "p_holm"]
    assert rows["near", "dice"]["p_value"] == rows["near", "dice"]["p_holm"] == ""

    def column(tool, metric):
        return np.array([float(row[metric] or 1e6) for row in table(scored / tool / "metrics.csv")[:6]])

    for metric in ("dice", "assd_mm"):
        p = {tool: stats.wilcoxon(column(tool, metric), column("near", metric)).pvalue for tool in ("far", "careless")}
        assert {tool: float(rows[tool, metric]["p_value"]) for tool in p} == pytest.approx(p)
        assert min(float(rows[tool, metric]["p_holm"]) for tool in p) == pytest.approx(2 * min(p.values()))
    difference = column("far", "dice").mean() - column("near", "dice").mean()
    assert float(rows["far", "dice"]["difference"]) == pytest.approx(difference)
    assert "5 of 6" in (scored / "compared" / "comparison.html").read_text()


def test_missing_mask_fails_its_case_and_such_a_run_is_not_compared(scored, tmp_path):
    masks = shutil.copytree(scored / "masks" / "near", tmp_path / "masks")
    (masks / "Smith_3.nii.gz").unlink()
    with pytest.raises(UserError, match="no mask named Smith_3"):
        run(
            HEAD, "evaluate", dataset_dir=scored / "data", prediction_dir=masks, output_dir=tmp_path / "o", report=False
        )
    assert read(tmp_path / "o" / "summary.json")["failed_cases"] == 1
    with pytest.raises(UserError, match="different cases"):
        compare([scored / "near", tmp_path / "o"], tmp_path)


def test_two_ranks_score_each_of_an_odd_number_of_cases_once(trained, tmp_path):
    data = write_dataset(tmp_path / "data", AORTA, range(10, 13))
    flags = {"dataset_dir": data, "ckpt_dir": trained(AORTA)[1], "report": False, "device": "cpu"}
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node", "2", "--standalone", "--local_addr", "127.0.0.1"]
    succeeds(command(AORTA, "evaluation", "multi_gpu_evaluate", launcher=launcher, output_dir="two", **flags), tmp_path)
    run(AORTA, "evaluate", output_dir=tmp_path / "one", **flags)
    assert len(table(tmp_path / "two/metrics.csv")) == 3 * len(("lumen", "thrombus", "aorta"))
    assert table(tmp_path / "two/metrics.csv") == table(tmp_path / "one/metrics.csv")


def test_cross_validation_scores_each_case_out_of_fold_resumes_and_averages(tmp_path):
    data = write_dataset(tmp_path / "data", HEAD, range(6))
    rows = [f"imagesTr/Smith_{n}.nii.gz,labelsTr/Smith_{n}.nii.gz,p{n // 2}" for n in range(6)]
    (data / "cases.csv").write_text("\n".join(["image,label,patient", *rows]))
    flags = [word for name, value in TINY[HEAD].items() for word in (f"--{name}", value)]
    words = cli("crossval", HEAD, data / "cases.csv", "--output_dir", "cv", "--folds", 3, "--overlays", "no_ft", *flags)
    succeeds(words, tmp_path)
    splits = [read(tmp_path / f"cv/fold_{n}/run.json")["split"] for n in range(3)]
    assert sorted(name for split in splits for name in split["test"]) == [
        row["case"] for row in table(tmp_path / "cv/metrics.csv")
    ]
    assert all(len({int(name[-1]) // 2 for name in names}) == 1 for split in splits for names in split.values())
    assert succeeds(words, tmp_path).count("epochs are done already") == 3

    def probabilities(folder):
        model = StoredModel(folder)
        networks, recipe = model.load(), model.card.recipe
        scan = ToWorkingGridd(recipe.spacing, recipe.window)(LoadScand()({"image": data / "imagesTr/Smith_0.nii.gz"}))
        return infer(scan["image"], ScanInferer(1, recipe.patch_size, recipe.overlap), networks)

    mean = sum(probabilities(tmp_path / f"cv/fold_{n}") for n in range(3)) / 3
    np.testing.assert_allclose(probabilities(tmp_path / "cv"), mean, atol=1e-6)
    with pytest.raises(UserError, match="No case is in the split"):
        run(HEAD, "evaluate", dataset_dir=data, ckpt_dir=tmp_path / "cv", output_dir=tmp_path / "o")


def test_feature_maps_are_centred_on_the_lesion(trained, tmp_path):
    data, model = trained(HEAD)
    scan = data / "imagesTr" / "Smith_0.nii.gz"
    row, centre = feature_row(read_scan(source_of(scan)), model, None)
    _, label, affine = toy_scan(HEAD, 0)
    assert np.linalg.norm(centre - affine @ [*np.argwhere(label).mean(0), 1]) < 1
    assert row.mask[8, 8] == 1
    assert [np.allclose(*pair) for pair in row.levels.values()] == [False, False]
    assert picture_features(scan, [model], tmp_path).read_bytes().startswith(b"\x89PNG")
