import numpy as np
import pytest
import torch
from torch import nn

from custom_components.inferers import ScanInferer
from custom_components.networks import CACUNet
from tests.toys import AORTA, HEAD, TASKS, recipe_of


class Threshold(nn.Module):
    """Class 1 above a level, voxel by voxel. It notes the size of all that it is shown."""

    takes_any_size = True

    def __init__(self, classes, level=0.5, as_stage=False):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(1))
        self.classes, self.level, self.as_stage, self.seen = classes, level, as_stage, []

    def forward(self, x):
        self.seen += [tuple(x.shape[2:])] * len(x)
        logits = torch.zeros(len(x), self.classes, *x.shape[2:])
        logits[:, 1], logits[:, 2:] = torch.where(x[:, 0] > self.level, 30.0, -30.0), -30
        return [logits] if self.as_stage else logits


def predict(image, network, recipe):
    settings = recipe.patch_size, recipe.overlap, recipe.strategy, recipe.box_size
    return ScanInferer(len(recipe.labels), *settings, TASKS[recipe.bundle].repeats_end_slices)(image, network)


def cascade(first_level=0.5):
    network = CACUNet(width=2).eval()
    network.stage1, network.stage2 = Threshold(3, first_level, as_stage=True), Threshold(3, as_stage=True)
    return network


def small(**changes):
    return recipe_of(AORTA, patch_size=(96, 96, 16), box_size=(24, 24), **changes)


@pytest.mark.parametrize("shape", [(40, 33, 51), (9, 50, 5)])
def test_windows_give_the_dense_answer_and_skip_air(shape):
    image = torch.rand(1, 1, *shape) * (torch.arange(shape[1]) < 9)[:, None]
    counts = {}
    for strategy in ("fast", "exhaustive"):
        network = Threshold(2)
        result = predict(image, network, recipe_of(HEAD, patch_size=(16, 16, 16), strategy=strategy))
        torch.testing.assert_close(result, (image > 0.5).float())
        counts[strategy] = len(network.seen)
    assert counts["fast"] <= counts["exhaustive"] / 2


def test_published_inference_votes_with_whole_slabs_at_stride_6():
    class FirstSlices(Threshold):
        def forward(self, x):
            return super().forward((torch.arange(48) < 18).expand_as(x))

    network = FirstSlices(3)
    shares = predict(torch.zeros(1, 1, 20, 24, 120), network, recipe_of(AORTA, "paper", patch_size=(16, 16, 48)))
    assert network.seen == [(20, 24, 48)] * 13
    assert shares[0, 0, 0, 0, [0, 20, 60, 119]].tolist() == [1, 3 / 4, 3 / 8, 0]


def test_second_stage_runs_only_on_boxes_and_gives_the_dense_answer():
    image = torch.zeros(1, 1, 101, 90, 70)
    image[..., 61:69, 20:27, 5:30] = 1
    network = cascade()
    torch.testing.assert_close(predict(image, network, small())[:, :1].float(), image, atol=2e-3, rtol=0)
    assert len(network.stage2.seen) <= 4
    assert max(max(size[:2]) for size in network.stage2.seen) <= 28


def test_box_grows_and_follows_the_mask_where_the_first_stage_saw_only_a_part():
    image = torch.zeros(1, 1, 101, 90, 70)
    image[..., 3:101, 40:46, :] = 0.6
    image[..., 50:54, 40:46, 30:34] = 1
    torch.testing.assert_close(predict(image, cascade(0.9), small())[:, :1].float(), image.ceil(), atol=2e-3, rtol=0)


def test_nothing_runs_after_a_first_stage_that_finds_nothing():
    network = cascade(first_level=2)
    assert not predict(torch.ones(1, 1, 30, 13, 7), network, small()).any()
    assert not network.stage2.seen


def test_short_abdomen_is_extended_by_its_end_slices():
    network, image = cascade(), torch.zeros(1, 1, 30, 30, 5)
    image[..., 8:14, 8:14, :] = 1
    shown = []
    network.stage2.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0][0, 0].amax((0, 1))))
    torch.testing.assert_close(predict(image, network, small())[:, :1].float(), image, atol=2e-3, rtol=0)
    assert shown[0].tolist() == [1] * 16


@pytest.mark.parametrize("seed", range(6))
def test_screened_result_is_exhaustive_at_a_lesion_and_keeps_a_faint_mark(seed):
    class Uneven(torch.nn.Module):
        """Its answer is the image, less a little that depends on where the window's edges fall."""

        takes_any_size = bool(seed % 2)

        def __init__(self):
            super().__init__()
            self.anchor, self.voxels = torch.nn.Parameter(torch.zeros(1)), 0

        def forward(self, x):
            self.voxels += x.numel()
            found = x * torch.linspace(0.9, 1, x.shape[2])[:, None, None]
            return torch.cat([1 - found, found], 1).log()

    rng = np.random.default_rng(seed)
    image = torch.full((1, 1, *rng.integers([90, 90, 9], [170, 110, 100])), 0.01)
    x, y, z = rng.integers(0, np.subtract(image.shape[2:], [45, 3, 3]))
    image[..., x : x + 3, y : y + 3, z : z + 3], image[..., -3:, y : y + 3, z : z + 3] = 0.95, 0.2
    networks = {strategy: Uneven() for strategy in ("screened", "exhaustive")}
    screened, exhaustive = (ScanInferer(1, (24,) * 3, 0.5, name)(image, net) for name, net in networks.items())
    torch.testing.assert_close(screened[image > 0.5], exhaustive[image > 0.5])
    assert ((screened >= 0.899 * image) & (screened <= 1.001 * image)).all()
    assert networks["screened"].voxels < networks["exhaustive"].voxels * (0.5 if seed % 2 else 1)


def test_screening_runs_few_windows_and_gives_the_exhaustive_result_at_a_lesion():
    class Blurred(Threshold):
        """Its answer depends on where the window's edges fall."""

        def forward(self, x):
            return (
                super().forward(x) * torch.linspace(0.02, 0.1, x.shape[2])[:, None, None]
                - 3 * (x < 0.5) * torch.tensor([0, 1])[:, None, None, None]
            )

    image = torch.full((1, 1, 96, 90, 83), 0.1)
    image[..., 30:35, 45:50, 14:18] = 1
    networks = {strategy: Blurred(2) for strategy in ("fast", "exhaustive")}
    fast, exhaustive = (
        predict(image, net, recipe_of(HEAD, patch_size=(16,) * 3, strategy=name)) for name, net in networks.items()
    )
    torch.testing.assert_close(fast[image == 1], exhaustive[image == 1])
    assert torch.equal(fast > 0.5, exhaustive > 0.5)
    assert len(networks["fast"].seen) < 0.35 * len(networks["exhaustive"].seen)
