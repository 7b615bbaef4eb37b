import pytest

from tests.results.study import Study
from tests.toys import HEAD


@pytest.fixture
def study(trained, tmp_path):
    study = Study(tmp_path, trained(HEAD)[1], "ab")
    study.infer()
    return study
