"""A real MONAI Label server with both bundles, started as `make label` starts it."""

import email
import json
import os
import signal
import socket
import subprocess
import time
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from filelock import FileLock

from custom_components import segment
from tests.bundles.test_label_forms import AFFINE, THROMBUS, data_set
from tests.io.writers import AXIS_ORDERS, make_affine, write_nifti
from tests.toys import AORTA, BOTH, HEAD, REPOSITORY, dice, read, run, same_weights, succeeds, toy_scan, voxels, weights

pytestmark = pytest.mark.label
COMMAND = REPOSITORY / ".venv-label/bin/aneurysm-bundles"
SLICER = {"client_id": "user-xyz", "result_extension": ".nrrd", "result_dtype": "uint8"}


class Server:
    def __init__(self, folder):
        self.folder, self.studies, self.app = folder, folder / "my studies", folder / "my app"
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]

    def start(self, models, with_make=True):
        settings = {
            "STUDIES": self.studies,
            "MODELS": " ".join(map(str, models)),
            "APP": self.app,
            "PORT": self.port,
        }
        words = ["make", "label", *(f"{name}={value}" for name, value in settings.items())]
        words = (
            words if with_make else [COMMAND, "label", self.studies, *models, "--app", self.app, f"--port={self.port}"]
        )
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                words,
                cwd=REPOSITORY,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
            )
        self.wait_until(self.answers)

    def stop(self, how=signal.SIGKILL):
        """A terminal sends Ctrl+C to the whole group, and a service manager may send SIGTERM to the first alone."""
        if self.process.poll() is None:
            (os.kill if how == signal.SIGTERM else os.killpg)(self.process.pid, how)
            self.process.wait(60)

    def wait_until(self, condition):
        for _ in range(600):
            if condition():
                return
            assert self.process.poll() is None, (self.folder / "server.log").read_text()[-4000:]
            time.sleep(0.5)
        pytest.fail((self.folder / "server.log").read_text()[-4000:])

    def answers(self):
        try:
            return self.call("/info/").status == 200
        except (URLError, ConnectionError):
            return False

    def call(self, path, body=None, method=None, **headers):
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), headers | {"content-type": "application/json"}
        request = Request(f"http://127.0.0.1:{self.port}{path}", body, headers, method=method)
        return build_opener(ProxyHandler({})).open(request, timeout=300)

    def submit_as_slicer(self, image, segments, affine):
        """The plug-in makes a segment for each label in /info, and exports them by position, empty ones too."""
        names = json.load(self.call("/info/"))["labels"]
        array = sum((names.index(name) + 1) * mask for name, mask in segments.items()).astype(np.uint8)
        params = {"label_info": [{"name": name, "idx": index + 1} for index, name in enumerate(names)]}
        parts = {
            'name="params"': json.dumps(params).encode(),
            'name="label"; filename="label.nii.gz"': write_nifti(
                self.folder / "label.nii.gz", array, affine
            ).read_bytes(),
        }
        body = b"".join(
            f"--edge\r\nContent-Disposition: form-data; {key}\r\n\r\n".encode() + part + b"\r\n"
            for key, part in parts.items()
        )
        form = {"content-type": "multipart/form-data; boundary=edge"}
        self.call(f"/datastore/label?image={image}&tag=final", body + b"--edge--\r\n", "PUT", **form)

    def stats(self):
        """Those of the first trainer, as Slicer reads them."""
        return next(iter(json.load(self.call("/info/"))["train_stats"].values()))

    def infer(self, bundle, image, **params):
        response = self.call(f"/infer/{bundle}?image={image}", urlencode({"params": json.dumps(params)}).encode())
        message = email.message_from_bytes(
            f"Content-Type: {response.headers['content-type']}\n\n".encode() + response.read()
        )
        result, mask = (part.get_payload(decode=True) for part in message.get_payload())
        path = self.folder / f"mask{params.get('result_extension', '.nii.gz')}"
        path.write_bytes(mask)
        return (sitk.ReadImage if path.suffix == ".nrrd" else nib.load)(path), json.loads(result)

    def refusal(self, ask, *arguments, **request):
        with pytest.raises(HTTPError) as refused:
            ask(*arguments, **request)
        assert refused.value.code == 422
        return json.load(refused.value)["detail"]

    def options(self, section, name):
        """What Slicer sends if the user changes nothing."""
        config = json.load(self.call("/info/"))[section][name]["config"]
        return {key: value[0] if isinstance(value, list) else value for key, value in config.items()}

    def train(self, bundle, expected="DONE", **request):
        self.call(f"/train/{bundle}", request)
        self.wait_until(lambda: json.load(self.call("/train/"))["status"] not in ("SUBMITTED", "RUNNING"))
        status = json.load(self.call("/train/?all=true"))[-1]
        assert status["status"] == expected, "\n".join(status["details"][-40:])
        return "\n".join(status["details"])

    def models(self, bundle):
        return self.app / "model" / bundle / "models"


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("label"))
    for bundle in BOTH:
        hu, _, affine = toy_scan(bundle, 30)
        write_nifti(server.studies / f"{bundle}.nii.gz", hu, affine, order=AXIS_ORDERS[29])
    for seed in (31, 32):  # only class 1, so that both bundles can train on them
        hu, label, affine = toy_scan(HEAD, seed)
        write_nifti(server.studies / f"{seed}.nii.gz", hu, affine)
        write_nifti(server.studies / "labels" / "final" / f"{seed}.nii.gz", label, affine)
    (server.studies / "bad.nii.gz").write_bytes(b"junk")
    server.start([trained(bundle)[1] for bundle in BOTH])
    yield server
    server.stop()


def assert_same_as_the_command(server, bundle, model, out):
    scan = server.studies / f"{bundle}.nii.gz"
    run(bundle, "inference", dataset_dir=scan, ckpt_dir=model, output_dir=out, report=False)
    mask, result = server.infer(bundle, bundle)
    np.testing.assert_array_equal(mask.get_fdata(), voxels(out / bundle / "mask.nii.gz"))
    np.testing.assert_allclose(mask.affine, nib.load(scan).affine, atol=1e-4)
    expected = read(out / bundle / "measurements.json")
    assert {key: result[key] for key in expected} == expected
    return result


def test_info_has_the_labels(server):
    models = json.load(server.call("/info/"))["models"]
    assert models[HEAD]["labels"] == {"aneurysm": 1}
    assert models[AORTA]["labels"] == {"lumen": 1, "thrombus": 2}
    assert {name: model["type"] for name, model in models.items()} == {
        **dict.fromkeys(BOTH, "segmentation"),
        f"{HEAD}_clicks": "deepgrow",
    }


def test_bad_scan_is_an_error_and_the_server_lives_on(server):
    with pytest.raises(HTTPError) as refused:
        server.infer(HEAD, "bad")
    assert server.answers() and "not a valid NIfTI" in json.load(refused.value)["detail"]
    assert "not a valid NIfTI" in (server.folder / "server.log").read_text()


@pytest.mark.parametrize("bundle", [HEAD, AORTA, HEAD])
def test_scan_that_is_not_in_ras_gets_the_commands_mask_and_measures(server, trained, bundle, tmp_path):
    result = assert_same_as_the_command(server, bundle, trained(bundle)[1], tmp_path)
    assert result["finding"].startswith("1 aneurysm" if bundle == HEAD else "greatest diameter")


def test_clicks_give_the_commands_result_and_leave_no_trace(server, trained):
    scan, tool = server.studies / f"{HEAD}.nii.gz", f"{HEAD}_clicks"
    automatic, _ = server.infer(HEAD, HEAD)
    click = np.argwhere(automatic.get_fdata()).mean(0).round().astype(int).tolist()
    place = nib.affines.apply_affine(nib.load(scan).affine, click)
    for key, kind in (("background", "not_aneurysm"), ("foreground", "aneurysm")):
        mask, result = server.infer(tool, HEAD, label="aneurysm", **{"foreground": [], "background": [], key: [click]})
        expected, measures = segment(scan, trained(HEAD)[1], points=[(kind, place)])
        np.testing.assert_array_equal(mask.get_fdata(), expected.array)
        assert {key: result[key] for key in measures} == measures
        assert [lesion["pointed"] for lesion in result["lesions"]] == [True] * (kind == "aneurysm")
        assert "pre" not in result["latencies"]["transform"]  # the scan was not read again
    with pytest.raises(HTTPError) as refused:
        server.infer(tool, HEAD, foreground=[[0, 0, 0]])
    assert refused.value.code == 422 and "on no vessel" in json.load(refused.value)["detail"]
    np.testing.assert_array_equal(server.infer(tool, HEAD)[0].get_fdata(), automatic.get_fdata())


def test_slicers_click_in_a_left_handed_file_waits_for_its_release_which_is_then_kept(server):
    hu, label, affine = toy_scan(HEAD, 35)
    path = write_nifti(server.folder / "left.nii.gz", hu[::-1], affine @ np.diag([-1, 1, 1, 1]))
    i, j, k = np.argwhere(label[::-1]).mean(0).round().astype(int).tolist()
    tool, request = f"{HEAD}_clicks", SLICER | {"background": [[i, j, hu.shape[2] - 1 - k]]}
    assert len(server.infer(HEAD, path, **SLICER)[1]["lesions"]) == 1
    assert "set slicer_release" in server.refusal(server.infer, tool, path, **server.options("models", tool) | request)
    assert server.infer(tool, path, **request, slicer_release="5.8 or later")[1]["lesions"] == []
    assert server.infer(tool, path, **server.options("models", tool) | request)[1]["lesions"] == []


def test_tilted_scan_gets_a_mask_that_lies_on_it_or_a_refusal(server, trained):
    hu, _, tilted = toy_scan(HEAD, 36, affine=make_affine((1, 1, 1), tilt=18))
    path = write_nifti(server.folder / "tilted.nii.gz", hu, tilted, qform=make_affine((1, 1, 1)))
    expected = segment(path, trained(HEAD)[1])[0].array
    mask, for_slicer, scan = server.infer(HEAD, path)[0], server.infer(HEAD, path, **SLICER)[0], sitk.ReadImage(path)
    assert expected.any() and np.array_equal(mask.get_fdata(), expected)
    np.testing.assert_allclose(mask.affine, tilted, atol=1e-4)
    shown = sitk.Resample(for_slicer, scan, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(shown).T, expected)
    no_qform = write_nifti(server.folder / "no_qform.nii.gz", hu, tilted)
    assert "tilted scan" in server.refusal(server.infer, HEAD, no_qform, **SLICER)
    np.testing.assert_allclose(server.infer(HEAD, no_qform)[0].affine, tilted, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("max_epochs", 0), ("val_split", 1), ("tracking", "mlflow"), ("model_filename", "checkpoint.pt")],
        *[("partial_labels", "lumen"), ("run_id", "mine"), ("pretrained", "false")],
    ],
)
def test_training_with_a_bad_option_is_refused_in_the_answer_to_the_request(server, name, value):
    assert name in server.refusal(server.train, HEAD, **{name: value})
    assert "mlflow" not in str(json.load(server.call("/info/"))["trainers"])


def test_scan_that_was_replaced_is_segmented_anew(server):
    for seed in (33, 34):
        hu, label, affine = toy_scan(HEAD, seed)
        path = write_nifti(server.folder / "changing.nii.gz", hu[::-1] if seed == 34 else hu, affine)
        mask = server.infer(f"{HEAD}_clicks", path)[0].get_fdata() > 0
        assert dice(mask, (label[::-1] if seed == 34 else label) > 0) > 0.7


# 3D Slicer sends an empty run id, which evaluates the whole config.
@pytest.mark.parametrize(
    ("bundle", "extra"),
    [(HEAD, {}), (AORTA, {"run_id": "", "tracking": "None", "val_split": 0.5, "partial_labels": "thrombus_free"})],
)
def test_training_runs_once_from_the_existing_model_which_is_kept(server, trained, bundle, extra, tmp_path):
    before, models = trained(bundle)[1], server.models(bundle)
    assert server.train(bundle, max_epochs=2, **extra).count("Epoch 2 of 2") == 1
    card, earlier = read(models / "recipe.json"), read(before / "recipe.json")
    assert card["recipe"] == earlier["recipe"] | {"epochs": 2}
    assert card["provenance"]["fine_tuned_from"] == earlier["weights_sha256"]
    assert same_weights(weights(models / "earlier" / "1"), weights(before))
    stats, scores = server.stats(), [value for value in card["scores"]["dice"].values() if value is not None]
    assert (stats["status"], stats["epoch"], stats["total_epochs"]) == ("done", 2, 2) and stats["total_time"] > 0
    assert stats["best_metric"] == pytest.approx(np.mean(scores or [0]))
    assert card["weights_sha256"][:12] in assert_same_as_the_command(server, bundle, models, tmp_path)["model"]["Model"]


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.org"}, {"Host": "example.org"}, {"Sec-Fetch-Site": "cross-site"}]
)
def test_web_page_gets_no_scan_and_changes_nothing(server, headers):
    requests = [
        ("GET", "/datastore/image?image=31"),
        ("DELETE", "/datastore/label?id=31&tag=final"),
        ("POST", f"/train/{HEAD}"),
        ("OPTIONS", "/info/"),
    ]
    for method, path in requests:
        with pytest.raises(HTTPError) as refused:
            server.call(path, None, method, **headers)
        assert refused.value.code == 403 and "access-control-allow-origin" not in refused.value.headers
    assert (server.studies / "labels/final/31.nii.gz").exists()
    own = server.call("/datastore/image?image=31", Origin=f"http://127.0.0.1:{server.port}")
    assert (
        own.read() == (server.studies / "31.nii.gz").read_bytes() and own.headers["access-control-allow-origin"] != "*"
    )
    assert server.call("/").status == 200


def test_slicers_lumen_trains_as_lumen_and_a_failed_run_says_so(server):
    _, label, affine = toy_scan(AORTA, 30)
    server.submit_as_slicer(AORTA, {"lumen": label == 1}, affine)
    assert voxels(server.studies / f"labels/final/{AORTA}.nii.gz").max() == 2
    server.train(AORTA, max_epochs=1, val_split=0, partial_labels="lumen")
    log = (server.folder / "server.log").read_text()
    assert "thrombus volume, mm³: in 0 of 3 cases" in log and "3 of 3 labels are of the lumen alone" in log
    assert "segment 'lumen'" in server.refusal(server.train, HEAD, max_epochs=1)
    server.call(f"/datastore/label?id={AORTA}&tag=final", method="DELETE")
    before = weights(server.models(HEAD))
    with FileLock(server.models(HEAD) / ".lock"), FileLock(server.models(HEAD).with_name("from_scratch") / ".lock"):
        server.train(HEAD, "ERROR", max_epochs=1, pretrained=False)
        assert server.stats()["status"] == "failed" and "Another run" in server.stats()["error"]
        server.train(HEAD, "ERROR", max_epochs=1, force_multi_gpu=True, gpus="0")
        assert server.stats()["status"] == "failed"
    assert same_weights(weights(server.models(HEAD)), before)


def test_unticking_pretrained_trains_fresh_weights_and_keeps_the_served_model(server, tmp_path):
    models = server.models(AORTA)
    (models / "data_license.txt").write_text("Credit to A.")
    before, recipe = weights(models), read(models / "recipe.json")["recipe"]
    server.train(
        AORTA,
        **server.options("trainers", AORTA) | {"max_epochs": 2, "pretrained": False, "partial_labels": "thrombus_free"},
    )
    card, kept = read(models / "recipe.json"), max((models / "earlier").iterdir())
    assert card["recipe"] == recipe | {"epochs": 2}
    assert (card["provenance"]["fine_tuned_from"], card["provenance"]["other_scans"]) == (None, 2)
    assert same_weights(weights(kept), before) and not same_weights(weights(models), before)
    assert (kept / "data_license.txt").exists() and not (models / "data_license.txt").exists()
    assert (server.stats()["status"], server.stats()["epoch"]) == ("done", 2)
    assert card["weights_sha256"][:12] in assert_same_as_the_command(server, AORTA, models, tmp_path)["model"]["Model"]


@pytest.mark.parametrize("form", ["overlapping SEG", "label map SEG", "RTSTRUCT", "mask as a series", "surfaces"])
def test_its_environment_reads_each_form_of_label(form, tmp_path):
    """It has pydicom 2, and no highdicom."""
    said = succeeds([COMMAND, "check", AORTA, data_set(tmp_path, form)], tmp_path)
    assert f"thrombus volume, mm³: {THROMBUS.sum() * abs(np.linalg.det(AFFINE)):,.0f}" in said


def test_restart_keeps_what_was_trained_and_foreign_weights_give_no_mask(server, trained):
    models = server.models(HEAD)
    server.train(HEAD, max_epochs=1)
    tuned = weights(models)
    server.stop(signal.SIGINT)
    assert not server.answers()
    server.start([trained(HEAD)[1], server.models(AORTA) / "earlier" / "1"], with_make=False)
    assert same_weights(weights(models), tuned)
    assert same_weights(weights(server.models(AORTA)), weights(trained(AORTA)[1]))  # an earlier model comes back
    assert server.infer(HEAD, HEAD)[0].shape
    (models / "model.pt").write_bytes((trained(HEAD)[1] / "model.pt").read_bytes())  # they fit, but not the recipe
    with pytest.raises(HTTPError):
        server.infer(HEAD, HEAD)
    assert "do not match" in server.refusal(server.train, HEAD)
    server.stop(signal.SIGTERM)
    assert not server.answers()
