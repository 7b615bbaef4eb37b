"""The default networks and losses, forwards and backwards, on fake tensors, which refuse one left on the CPU."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from custom_components.training.objective import Objective
from tests.toys import BOTH, HEAD, parts_of

DEVICE = "meta"  # on fake CUDA tensors, autograd ends the process unless it finds a driver


class AllFalse(TorchDispatchMode):
    """A fake tensor has no value to branch on."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return False if function == torch.ops.aten._local_scalar_dense.default else function(*args, **(kwargs or {}))


def step(bundle, spoil=lambda network: None):
    part = parts_of(bundle)
    recipe, network, loss = part("recipe"), part("network"), part("loss")
    corner = torch.zeros(2, 2, dtype=torch.long).numpy()
    with FakeTensorMode(allow_non_fake_inputs=True), AllFalse():
        for module in network.modules():
            for name, value in module.named_parameters(recurse=False):
                setattr(module, name, torch.nn.Parameter(torch.empty(value.shape, device=DEVICE)))
            for name, value in module.named_buffers(recurse=False):
                setattr(module, name, torch.empty(value.shape, dtype=value.dtype, device=DEVICE))
        spoil(network)
        image = torch.rand(2, 1, 32, 32, 16, device=DEVICE)
        value = Objective(network, loss, recipe.box_size)(image, image.byte(), corner, torch.ones(2, 3, device=DEVICE))
        value.backward()
        return value, list(network.parameters())


@pytest.mark.parametrize("bundle", BOTH)
def test_step_stays_on_its_device(bundle):
    value, parameters = step(bundle)
    assert {tensor.device.type for tensor in (value, *(parameter.grad for parameter in parameters))} == {DEVICE}


def test_tensor_that_is_left_on_the_cpu_would_show():
    def spoil(network):
        network.encoder[0].register_forward_hook(lambda module, inputs, output: output + torch.ones(output.shape))

    with pytest.raises(RuntimeError, match="evice"):
        step(HEAD, spoil)
