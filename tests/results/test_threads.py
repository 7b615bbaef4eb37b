import threading
import warnings
from functools import partial

import pytest
import torch

from custom_components.results.threads import finished_in_threads


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)


def test_results_keep_their_order_when_a_later_case_ends_first():
    second_ended = threading.Event()
    rests = [lambda: second_ended.wait(30) and "first", lambda: second_ended.set() or "second", "ready", lambda: "last"]
    assert list(finished_in_threads(rests)) == ["first", "second", "ready", "last"]


def test_only_a_few_scans_are_held_at_once():
    begun = []

    def rests():
        for number in range(12):
            begun.append(number)
            yield partial(int, number)

    for number in finished_in_threads(rests()):
        assert len(begun) - number <= 3


def test_ctrl_c_lets_the_running_case_end():
    interrupted, ended = threading.Event(), []

    def rests():
        yield lambda: ended.append(interrupted.wait(30))
        interrupted.set()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(finished_in_threads(rests()))
    assert ended == [True]


def test_pydicom_stays_quiet_in_every_thread(recwarn):
    quote = partial(
        warnings.warn_explicit, "Invalid value: Doe^Jane", UserWarning, "valuerep.py", 1, "pydicom.valuerep"
    )
    list(finished_in_threads([quote]))
    assert not recwarn.list
