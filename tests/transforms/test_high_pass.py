import numpy as np
import pytest
import torch

from custom_components.networks.mtmu import FTConnection
from custom_components.transforms import GaussianHighPass


@pytest.mark.parametrize(("name", "axes"), [("space", (2, 3, 4)), ("all", (1, 2, 3, 4))])
@pytest.mark.parametrize(("shape", "sigma"), [((2, 6, 12, 7, 9), 0.1), ((1, 5, 1, 2, 24), 0.25)])
def test_ft_connection_equals_numpys_fft(name, axes, shape, sigma):
    x = np.random.default_rng(0).normal(size=shape)
    frequencies = np.meshgrid(*(np.fft.fftfreq(shape[axis]) for axis in axes), indexing="ij")
    gain = 1 - np.exp(-sum(k**2 for k in frequencies) / (2 * sigma**2))
    expected = x + np.fft.ifftn(gain * np.fft.fftn(x, axes=axes), axes=axes).real
    np.testing.assert_allclose(FTConnection(sigma, name)(torch.from_numpy(x).float()), expected, atol=1e-5)


def test_default_filter_removes_a_flat_map():
    assert GaussianHighPass()(torch.rand(1, 8, 1, 1, 1).expand(1, 8, 6, 6, 6)).abs().max() < 1e-6
