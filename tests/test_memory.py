"""Too little memory gets one message that says so."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

from custom_components.console import print_briefly
from custom_components.errors import UserError
from custom_components.io import Volume
from custom_components.matching.registration import refined
from custom_components.training import shared_memory

ITK_ERROR = RuntimeError("Exception thrown in SimpleITK: itkImportImageContainer.hxx:191:\nFailed to allocate memory.")
READ_WITH_LITTLE_MEMORY = """
import resource, sys, SimpleITK
from custom_components.io import read_scan, source_of
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 2**20, -1))
for path in sys.argv[1:]:
    try:
        read_scan(source_of(path))
    except Exception as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The memory limit is set as on Linux.")
def test_a_scan_that_itk_cannot_hold_is_not_called_damaged(tmp_path):
    paths = [tmp_path / "a.nrrd", tmp_path / "a.mha"]
    for path in paths:  # 200 MB for ITK, and 50 MB for us
        sitk.WriteImage(sitk.Image([500, 500, 100], sitk.sitkFloat64), path, useCompression=True, compressionLevel=1)
    done = subprocess.run([sys.executable, "-c", READ_WITH_LITTLE_MEMORY, *paths], capture_output=True, text=True)
    assert done.stdout.count("There is not enough memory to read") == len(paths), done


def test_registration_does_not_take_it_for_a_poor_match(monkeypatch, capsys):
    def execute(*_):
        raise ITK_ERROR

    monkeypatch.setattr(sitk.ImageRegistrationMethod, "Execute", execute)
    image = Volume(np.random.default_rng(0).random((9, 9, 9), np.float32), np.eye(4))
    with pytest.raises(RuntimeError) as caught:
        refined(image, image, image.array >= 0, [np.eye(4)])
    print_briefly(caught.type, caught.value, None)
    assert capsys.readouterr().err.strip().startswith("Error: There is not enough memory")


@pytest.mark.parametrize(("free_mb", "workers"), [(64, 0), (8000, 4)])
def test_workers_are_used_only_where_their_batches_fit(monkeypatch, tmp_path, caplog, free_mb, workers):
    monkeypatch.setattr(shared_memory, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shared_memory.shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb << 20))
    assert shared_memory.workers_that_fit(4, SimpleNamespace(batch_size=2, patch_size=(96, 96, 96))) == workers
    assert ("--workers 0" in caplog.text) == (workers == 0)


def test_shared_memory_that_fills_up_later_names_the_flag():
    with pytest.raises(UserError, match=r"shared memory.*--workers 0"), shared_memory.reporting_exhaustion():
        raise RuntimeError("unable to write to file </torch_1_2_0>: No space left on device (28)")
