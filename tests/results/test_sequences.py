"""Whatever a researcher does, in whatever order, nothing that they decided is lost and no figure is stale.

The test keeps its own account of what each case should hold, and knows nothing of how the folder stores that.
"""

import os
import random
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

from custom_components.errors import UserError
from tests.results.study import FORMS, VOXEL_MM3, Study, cubes, interrupted, sac_of, save
from tests.toys import HEAD, voxels

SEEDS = range(int(os.environ.get("ANEURYSM_SEQUENCES", 6)))  # raise it after a change to results/
STEPS = 14
MODELS = ({}, {"min_confidence": 1}, {"overlap": 0.3})  # the second finds no lesion


@dataclass
class Expected:
    seed: int
    drawn: np.ndarray | None = None
    form: str | None = None
    point: str | None = None
    accepted: np.ndarray | None = None


class Researcher:
    def __init__(self, study, rng, monkeypatch):
        self.study, self.rng, self.monkeypatch = study, rng, monkeypatch
        self.cases, self.numbers, self.model = {"a": Expected(0), "b": Expected(1)}, count(2), {}
        self.has_unseen_scans = False
        study.infer()

    def run(self, command, may_stop=True):
        with interrupted(self.monkeypatch, self.rng.choice([-1, self.rng.randint(1, 14)]) if may_stop else -1) as stop:
            command()
        return not stop

    def infer(self, may_stop=True, **flags):
        if has_ended := self.run(lambda: self.study.infer(**self.model, **flags), may_stop):
            self.has_unseen_scans = False
            self.check()
        return has_ended

    def measure(self):
        # After a stopped run, a case may have no mask until its scan is segmented again.
        with suppress(UserError):
            command = self.rng.choice([self.study.update, lambda: self.study.measure(report=False)])
            if self.run(command) and not self.has_unseen_scans:
                self.check()

    def change_model(self):
        self.model = self.rng.choice(MODELS)
        self.infer(overwrite=self.rng.random() < 0.2)

    def settled_case(self):
        """A person looks at a case before deciding anything about it."""
        self.infer(may_stop=False)
        name = self.rng.choice(sorted(self.cases))
        return name, self.cases[name]

    def edit(self):
        name, case = self.settled_case()
        case.form = case.form or self.rng.choice([*FORMS, "elsewhere"])
        case.drawn, case.accepted = cubes((10 + next(self.numbers) % 16, 12, 1)), None
        if case.form == "elsewhere":
            path = save(self.study.folder.parent / "elsewhere" / f"{name}.nii.gz", case.drawn)
            while not self.run(lambda: self.study.measure(path, report=False)):
                pass
            case.form = "mask.nii.gz"
        else:
            save(self.study.out / name / case.form, case.drawn)
            case.form = "automatic_edited_1.nii.gz" if case.form == "automatic.nii.gz" else case.form

    def point(self):
        name, case = self.settled_case()
        if case.drawn is None:
            case.point, case.accepted = self.rng.choice(["aneurysm", "not_aneurysm"]), None
            while not self.infer(points=self.study.points((name, case.point, sac_of(case.seed)))):
                pass

    def accept(self):
        name, case = self.settled_case()
        case.accepted = voxels(self.study.out / name / "mask.nii.gz")
        self.study.decide(name, verdict="accepted", reviewer="AB")

    def add_scan(self):
        if len(self.cases) < 3:
            seed = next(self.numbers)
            self.cases[f"new{seed}"] = Expected(seed)
            self.study.add_scan(f"new{seed}", seed)
            self.has_unseen_scans = True

    def rename_scan(self):
        name, _ = self.settled_case()
        new = f"renamed{next(self.numbers)}"
        (self.study.scans / f"{name}.nii.gz").rename(self.study.scans / f"{new}.nii.gz")
        self.cases[new], self.has_unseen_scans = self.cases.pop(name), True

    def copy(self):
        old = self.study
        self.study = Study(old.folder.with_name(f"copy{next(self.numbers)}"), old.model, "")
        shutil.copytree(old.folder, self.study.folder, ignore=shutil.ignore_patterns(".*"))
        shutil.rmtree(old.folder)

    def check(self):
        """After any command that ran to its end."""
        study = self.study
        assert {row["case"] for row in study.rows()} == set(self.cases)
        for name, case in self.cases.items():
            row, mask = study.row(name), voxels(study.out / name / "mask.nii.gz")
            assert row["status"] == "done" and study.voxels_listed(name) == mask.sum()
            listed = sum(lesion["volume_mm3"] for lesion in study.values(name)["lesions"])
            assert listed == pytest.approx(mask.sum() * VOXEL_MM3, abs=0.01)
            if case.drawn is not None:
                assert np.array_equal(mask, case.drawn) and row["mask_source"] == "corrected"
            elif case.point:
                assert mask.any() == (case.point == "aneurysm") and row["mask_source"] == "pointed"
            else:
                assert np.array_equal(mask, voxels(study.out / name / "automatic.nii.gz"))
            if case.accepted is not None:
                assert (
                    np.array_equal(mask, case.accepted)
                    and row["verdict"] == study.values(name)["verdict"] == "accepted"
                )


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_and_no_figure_is_stale(trained, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    person = Researcher(Study(tmp_path / "study", trained(HEAD)[1], "ab"), rng, monkeypatch)
    actions = [
        "infer",
        "measure",
        "measure",
        "change_model",
        "edit",
        "point",
        "accept",
        "add_scan",
        "rename_scan",
        "copy",
    ]
    for action in rng.choices(actions, k=STEPS):
        print(action)
        getattr(person, action)()
    person.infer(may_stop=False)
