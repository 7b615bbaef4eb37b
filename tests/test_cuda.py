"""What only a GPU can show."""

import pytest
import torch

from custom_components.networks.scan import choose_backend, selective_scan
from custom_components.networks.scan.mamba_ssm import cuda_kernel_installed
from custom_components.training.objective import Objective
from custom_components.training.optimizers import orthogonalise
from custom_components.training.precision import half_type
from tests import toys
from tests.networks.test_scan import assert_near, loop_scan, scan_inputs, with_gradients

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("backend", ["triton", "torch", "mamba-ssm"])
@pytest.mark.parametrize(("length", "channels", "step"), [(1, 1, 0.3), (300, 32, 0.3), (1001, 97, 0.003), (70, 19, 40)])
def test_back_ends_agree_with_the_float64_loop(backend, length, channels, step):
    if backend == "mamba-ssm" and not cuda_kernel_installed():
        pytest.skip("mamba-ssm's kernel is not installed")
    inputs = scan_inputs(length, channels, step)
    found = with_gradients(lambda *x: selective_scan(*x, backend), [x.cuda() for x in inputs])
    assert_near(found, with_gradients(loop_scan, [x.double() for x in inputs]), 1e-4)


def test_triton_passes_its_trial_and_holds_no_state_for_each_token():
    assert choose_backend("cuda") == "triton"
    inputs = [x.cuda() for x in scan_inputs(20_000, channels=96)]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with_gradients(selective_scan, inputs)
    assert torch.cuda.max_memory_allocated() - before < 0.6 * inputs[0].nbytes * 16


def test_muon_takes_the_same_step_as_on_the_cpu():
    matrix = torch.randn(24, 216, generator=torch.Generator().manual_seed(0))
    assert_near([orthogonalise(matrix.cuda())], [orthogonalise(matrix)], 1e-2)


@pytest.mark.parametrize("half", [None, torch.float16], ids=["default", "float16"])
@pytest.mark.parametrize("bundle", toys.BOTH)
def test_default_step_is_finite_under_amp_and_fits_in_16_gb(bundle, half):
    part = toys.parts_of(bundle)
    recipe = part("recipe")
    objective = Objective(part("network"), part("loss"), recipe.box_size).cuda()
    objective.loss.start_epoch(1, refining=True)
    optimizer, scaler = part("optimizer"), torch.amp.GradScaler("cuda")
    image = torch.rand(recipe.batch_size, 1, *recipe.patch_size, device="cuda")
    corner, spacing = torch.zeros(len(image), 2, dtype=torch.long), torch.ones(len(image), 3, device="cuda")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast("cuda", half or half_type(image.device, None)):
            loss = objective(image, (image > 0.99).byte(), corner, spacing)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert loss.isfinite()
    assert all(parameter.isfinite().all() for parameter in objective.parameters())
    assert torch.cuda.max_memory_reserved() < 15e9


@pytest.mark.parametrize("bundle", toys.BOTH)
def test_gpu_and_cpu_give_the_same_mask(trained, bundle, tmp_path):
    data, model = trained(bundle)
    for device in ("cpu", "cuda"):
        toys.run(bundle, "inference", dataset_dir=data, ckpt_dir=model, output_dir=tmp_path / device, device=device)
    on_cpu, on_gpu = (toys.voxels(tmp_path / device / "Smith_0" / "mask.nii.gz") > 0 for device in ("cpu", "cuda"))
    assert toys.dice(on_cpu, on_gpu) > 0.99
