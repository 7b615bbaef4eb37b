import pytest
import torch
from monai.networks.nets import AttentionUnet

from custom_components.model.store import network_of
from custom_components.networks import MTMU, CACUNet, ContextModule, MFBlock
from custom_components.networks.blocks import Conv3d, ConvBlock
from custom_components.networks.context import StripBranch
from custom_components.networks.cost import count_multiply_adds, count_parameters
from tests.toys import AORTA, HEAD, recipe_of


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_mf_block_is_the_mean_of_four_views_each_flipped_back():
    block, x = MFBlock(6), torch.randn(2, 6, 3, 4, 5)
    normed = block.norm(x.movedim(1, -1)).movedim(-1, 1)
    views = []
    for axes in ([], [1], [2, 3, 4], [1, 2, 3, 4]):
        tokens = normed.flip(axes).flatten(2).transpose(1, 2)
        views.append(block.mamba(tokens).transpose(1, 2).reshape(x.shape).flip(axes))
    torch.testing.assert_close(block(x), x + sum(views) / 4)


@pytest.mark.parametrize("axes", [[1], [2, 3, 4]])
def test_mf_block_commutes_with_both_flips(axes):
    block, x = MFBlock(6), torch.randn(1, 6, 3, 4, 5)
    torch.testing.assert_close(block(x.flip(axes)), block(x).flip(axes))


def test_bounded_mf_block_stays_in_range_however_its_weights_grow():
    x = torch.randn(1, 6, 3, 4, 5)
    blocks = [MFBlock(6, bounded=bounded).requires_grad_(False) for bounded in (False, True)]
    for block in blocks:
        block.mamba.in_proj.weight *= 300
    unbounded, bounded = ((block(x) - x).abs().max() for block in blocks)
    assert unbounded > torch.finfo(torch.float16).max and 0 < bounded < 1


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"dilation": 3}], ids=str)
@pytest.mark.parametrize("size", [(9, 8, 7), (2, 1, 5)], ids=str)
def test_folded_norm_gives_what_the_layers_give(options, size):
    block, x = ConvBlock(3, 8, **options).eval(), torch.randn(2, 3, *size)
    for values in (*block[1].parameters(), block[1].running_mean, block[1].running_var):
        values.data.uniform_(0.2, 2)
    expected = block(x)
    with torch.no_grad():
        torch.testing.assert_close(block(x), expected)
        with torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(block(x).float(), expected, atol=0.05, rtol=0.02)


def test_mtmu_is_within_its_budget():
    peer = count_multiply_adds(AttentionUnet(3, 1, 2, (16, 32, 64, 128, 256), (2, 2, 2, 2)), (96, 96, 96))
    assert peer == pytest.approx(41.4e9, rel=0.01)
    assert count_multiply_adds(MTMU(), (96, 96, 96)) <= peer / 3
    assert count_parameters(MTMU()) < 5e6


def test_default_recipes_are_the_classes_defaults_but_for_the_bound_and_the_pointer():
    """Those two are off in the class, so that ``MTMU()`` takes the weights of every release."""
    assert repr(CACUNet()) == repr(network_of(recipe_of(AORTA)))
    assert repr(MTMU(bounded=True, use_points=True)) == repr(network_of(recipe_of(HEAD)))


@pytest.mark.parametrize(
    ("network", "switch"),
    [(MTMU, name) for name in ("use_mamba", "use_flips", "use_ft")]
    + [(CACUNet, name) for name in ("use_cascade", "use_context", "use_dilation")],
)
def test_each_switch_changes_the_result_at_any_size(network, switch):
    x = torch.rand(1, 1, 21, 18, 35)
    whole, without = network(width=4).eval(), network(width=4, **{switch: False}).eval()
    shapes = {name: value.shape for name, value in without.state_dict().items()}
    without.load_state_dict({k: v for k, v in whole.state_dict().items() if shapes.get(k) == v.shape}, strict=False)
    assert without(x).shape[2:] == whole(x).shape[2:] == x.shape[2:]
    assert not torch.equal(whole(x), without(x))


def test_cascade_has_eight_heads_and_trains_end_to_end():
    network = CACUNet(width=4)
    heads = network(torch.rand(2, 1, 32, 32, 16))
    assert [head.shape[2] for head in heads] == [32, 16, 8, 4, 16, 8, 4, 2]
    assert [head.shape[4] for head in heads] == [16, 8, 4, 2] * 2
    heads[0].square().sum().backward()
    assert network.stage1.encoder[0][0][0].weight.grad.abs().sum() > 0


def test_without_its_context_module_a_stage_does_not_depend_on_the_window():
    stage, x = CACUNet(width=4, use_context=False, use_dilation=False).stage1.eval(), torch.rand(1, 1, 256, 8, 8)
    torch.testing.assert_close(stage(x[:, :, :192])[0][:, :, :64], stage(x)[0][:, :, :64])


def test_strip_sees_only_the_mean_of_each_plane():
    strip, x = StripBranch(2, axis=4), torch.rand(1, 2, 5, 6, 7)
    expected = torch.conv1d(x.mean((2, 3)), strip.conv.weight[:, :, 0, 0], strip.conv.bias, padding=1).relu()
    torch.testing.assert_close(strip(x)[:, :, 3, 1], expected)


def test_context_module_adds_to_its_input_even_on_one_voxel():
    module, x = ContextModule(8).eval(), torch.rand(1, 8, 1, 1, 1)
    assert not torch.equal(module(x), x)
    torch.nn.init.zeros_(module.merge.weight), torch.nn.init.zeros_(module.merge.bias)
    assert torch.equal(module(x), x)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("size", [(2, 2, 1), (2, 2, 2), (7, 5, 4)])
def test_convolution_has_torchs_values_and_gradients(size, mixed_precision):
    conv = Conv3d(32, 32, 3, padding=1).to(memory_format=torch.channels_last_3d)
    x = torch.randn(2, 32, *size)
    with torch.autocast("cpu", enabled=mixed_precision):
        y = conv(x).float()
    exact = torch.conv3d(x.double(), conv.weight.double(), conv.bias.double(), padding=1)
    found, expected = (torch.autograd.grad(value.square().sum(), conv.weight)[0] for value in (y, exact))
    assert (found - expected).abs().max() < (0.03 if mixed_precision else 1e-5) * expected.abs().max()
