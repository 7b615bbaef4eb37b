"""What only a GPU can show."""

import pytest
import torch

from custom_components.networks.scan import selective_scan
from custom_components.networks.scan.cuda import cuda_kernel_installed
from custom_components.training.objective import Objective
from custom_components.training.precision import half_type
from tests import toys
from tests.networks.test_scan import assert_near, loop_scan, scan_inputs, with_gradients

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("backend", ["torch", "mamba-ssm"])
def test_back_ends_agree_with_the_float64_loop(backend):
    if backend == "mamba-ssm" and not cuda_kernel_installed():
        pytest.skip("mamba-ssm's kernel is not installed")
    inputs = scan_inputs(300, channels=32)
    found = with_gradients(lambda *x: selective_scan(*x, backend), [x.cuda() for x in inputs])
    assert_near(found, with_gradients(loop_scan, [x.double() for x in inputs]), 1e-4)


@pytest.mark.parametrize("bundle", toys.BOTH)
def test_default_step_is_finite_under_amp_and_fits_in_16_gb(bundle):
    part = toys.parts_of(bundle)
    recipe = part("recipe")
    objective = Objective(part("network"), part("loss"), recipe.box_size).cuda()
    objective.loss.start_epoch(1, refining=True)
    optimizer, scaler = part("optimizer"), torch.amp.GradScaler("cuda")
    image = torch.rand(recipe.batch_size, 1, *recipe.patch_size, device="cuda")
    corner, spacing = torch.zeros(len(image), 2, dtype=torch.long), torch.ones(len(image), 3, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast("cuda", half_type(image.device, None)):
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
