"""The pieces of work that are timed. Each prepares itself, and returns the function to time."""

from collections.abc import Callable
from pathlib import Path

import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.networks.nets import AttentionUnet

from custom_components.config.bundles import run_config
from custom_components.io import write_volume
from custom_components.locations import BUNDLES
from custom_components.model import StoredModel
from custom_components.model.pipeline import Pipeline
from custom_components.networks import Mamba
from custom_components.networks.blocks import ConvBlock
from custom_components.reports import write_case
from custom_components.training.objective import Objective
from custom_components.training.precision import half_type
from custom_components.transforms.steps import mask_of
from custom_components.workflows import inference

from ..anatomies import AORTA, HEAD, TASKS, parts_of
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
    network, x = parts_of(HEAD)("network").eval() if kind == "ours" else attention_unet(), torch.rand(1, 1, 96, 96, 96)
    return torch.no_grad()(lambda: network(x))


def file_to_mask(bundle: str, name: str, report: str = "") -> Work:
    """With the default network and grid."""
    task, part = TASKS[bundle], parts_of(bundle)
    recipe = part("recipe")
    pipeline = Pipeline.of_recipe(recipe, task, [make_seeing(part("network").eval(), recipe)])

    def work() -> None:
        data = pipeline.run({"image": FOLDER / f"{name}.nii.gz"})
        write_volume(FOLDER / name / "mask.nii.gz", mask := mask_of(data))
        assert mask.array.any()
        if report:
            result = task.describe(name, mask, data["scan"])
            write_case(FOLDER / name, result, task.page(result))

    return work


def starter_to_mask(bundle: str, name: str) -> Work:
    """With its real weights, as their doubts decide how many windows are run."""
    pipeline = Pipeline.of(StoredModel(BUNDLES / bundle / "starter"), TASKS[bundle])

    def work() -> None:
        data = pipeline.segment(pipeline.prepare({"image": FOLDER / f"{name}.nii.gz"}))
        write_volume(FOLDER / name / "mask.nii.gz", mask_of(data))

    return work


def cohort(kind: str) -> Work:
    """The ``plain`` kind takes one case at a time, and leaves the norms unfolded."""
    if kind == "plain":
        inference.OVERLAPS_UP_TO_VOXELS = 0
        ConvBlock._can_fold = lambda *_: False
    flags = {"dataset_dir": FOLDER / "cohort", "output_dir": FOLDER / f"cohort_{kind}", "overwrite": True}
    return lambda: run_config(BUNDLES / AORTA, "inference.json", ckpt_dir=BUNDLES / AORTA / "starter", **flags)


def paper_slabs(slabs: str) -> Work:
    """The published inference, on a scan with room for that many slabs."""
    part = parts_of(AORTA, "paper")
    (x, y, depth), network, inferer = part("patch_size"), part("network").eval(), part("validate#inferer")
    image = torch.rand(1, 1, x, y, depth + (int(slabs) - 1) * paper_stride())
    return lambda: inferer(image, network)


def paper_stride() -> int:
    part = parts_of(AORTA, "paper")
    return round(part("patch_size")[2] * (1 - part("overlap")))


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


def training_step(loss: str, device: str = "cpu", bundle: str = HEAD, overlay: str = "", backend: str = "auto") -> Work:
    """Every patch holds a lesion and a slightly wrong prediction of it, which is the most that Chamfer has to do."""
    part = parts_of(bundle, *filter(None, [overlay]))
    recipe = part("recipe")
    objective = Objective(make_seeing(part("network"), recipe), part("loss"), recipe.box_size).to(device)
    for unit in objective.modules():
        if isinstance(unit, Mamba):
            unit.backend = backend
    part("loss").start_epoch(1, refining=loss == "chamfer")
    optimizer, half = part("optimizer"), half_type(torch.device(device), None)
    places = torch.stack(torch.meshgrid(*(torch.arange(float(side)) for side in recipe.patch_size), indexing="ij"))
    label = ((places - 40).norm(dim=0) < 7).to(device).expand(recipe.batch_size, 1, -1, -1, -1)
    image = torch.maximum(0.3 * torch.rand(label.shape, device=device), label.roll(2, 2))
    corner, spacing = torch.zeros(len(label), 2, dtype=torch.long), torch.ones(len(label), 3, device=device)

    def work() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, half, enabled=half is not None):
            value = objective(image, label, corner, spacing)
        value.backward()
        optimizer.step()
        value.item()  # waits for a GPU

    return work
