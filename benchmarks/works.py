"""The pieces of work that are timed. Each prepares itself, and returns the function to time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.networks.nets import AttentionUnet

from custom_components.inferers import predict
from custom_components.io import read_scan, source_of, write_volume
from custom_components.networks import MTMU, Mamba
from custom_components.networks.factory import build_network
from custom_components.reports import write_case
from custom_components.training.objective import Objective
from custom_components.training.optimizers import build_optimizer
from custom_components.transforms import normalise, restore_mask, to_working_grid
from custom_components.workflows.bundles import recipe_of
from custom_components.workflows.findings import describe_case

from .scans import make_seeing

FOLDER = Path("runs/bench")
Work = Callable[[], object]


def attention_unet() -> torch.nn.Module:
    return AttentionUnet(3, 1, 2, (16, 32, 64, 128, 256), (2, 2, 2, 2)).eval()


def mamba_unit(kind: str) -> Work:
    from mambapy.mamba import MambaBlock, MambaConfig

    unit = Mamba(32) if kind == "ours" else MambaBlock(MambaConfig(d_model=32, n_layers=1))
    x = torch.randn(4, 13824, 32, requires_grad=True)
    unit(x[:, :8]).sum().backward()  # loads the libraries, which is no memory of the work's own
    return lambda: unit(x).sum().backward()


def forward(kind: str) -> Work:
    network, x = MTMU().eval() if kind == "ours" else attention_unet(), torch.rand(1, 1, 96, 96, 96)
    return torch.no_grad()(lambda: network(x))


def file_to_mask(bundle: str, name: str, overlay: str = "", report: str = "") -> Work:
    recipe = recipe_of(bundle)
    if overlay:
        other = recipe_of(bundle, overlay)
        recipe = replace(recipe, strategy=other.strategy, overlap=other.overlap, cleanup=other.cleanup)
    network = make_seeing(build_network(recipe).eval(), recipe)

    def work() -> None:
        scan = read_scan(source_of(FOLDER / f"{name}.nii.gz"))
        working = to_working_grid(scan, recipe)
        probabilities = predict(normalise(working.array, recipe.window)[None], network, recipe)[0]
        mask = restore_mask(probabilities, working.affine, scan, recipe.cleanup)
        write_volume(FOLDER / name / "mask.nii.gz", mask)
        assert mask.array.any()
        if report:
            write_case(FOLDER / name, describe_case(name, bundle, mask, scan))

    return work


def stock_pipeline() -> Work:
    network = attention_unet()
    before = transforms.Compose(
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.Orientationd("image", "RAS"),
            transforms.Spacingd("image", (1, 1, 1)),
            transforms.ScaleIntensityRanged("image", -100, 900, 0, 1, clip=True),
        ]
    )
    after = transforms.Compose(
        [
            transforms.Activationsd("pred", softmax=True),
            transforms.Invertd("pred", before, "image", nearest_interp=False),
            transforms.AsDiscreted("pred", argmax=True),
            transforms.SaveImaged("pred", output_dir=FOLDER / "stock", output_dtype="uint8", resample=False),
        ]
    )

    @torch.no_grad()
    def work() -> None:
        data = before({"image": FOLDER / "head.nii.gz"})
        after(data | {"pred": sliding_window_inference(data["image"][None], (96, 96, 96), 1, network, 0.5)[0]})

    return work


def training_step(loss: str, device: str = "cpu") -> Work:
    """Every patch holds a lesion and a slightly wrong prediction of it, which is the most that Chamfer has to do."""
    recipe = recipe_of("uia_mtmu")
    objective = Objective(make_seeing(build_network(recipe), recipe), recipe).to(device)
    objective.schedule(1, refining=loss == "chamfer")
    optimizer = build_optimizer(objective.network, recipe)
    ball = ((torch.stack(torch.meshgrid(*[torch.arange(96.0)] * 3, indexing="ij")) - 40).norm(dim=0) < 7).to(device)
    label = ball.expand(4, 1, 96, 96, 96)
    image = torch.maximum(0.3 * torch.rand(label.shape, device=device), label.roll(2, 2))
    corner, spacing = torch.zeros(4, 2), torch.ones(4, 3, device=device)

    def work() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, enabled=device == "cuda"):
            value = objective(image, label, corner, spacing)
        value.backward()
        optimizer.step()
        value.item()  # waits for a GPU

    return work
