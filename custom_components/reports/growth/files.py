"""The table, the stored results and the pages of a growth study. They hold intervals, and never a date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import Fault, Notice, UserError
from ...io import write_json
from ...io.digests import bytes_digest, opaque_key
from ...matching import Change, Comparison, Visit
from ...versions import versions
from ..case.score import DOUBTFUL
from ..pages import write_page
from ..written import Written

FORMAT_VERSION = 1
TABLE, STORED, INDEX, PAGES = "growth.csv", "growth.json", "growth.html", "patients"
COLUMNS = (
    *("patient", "from_case", "to_case", "years", "target", "from_mm", "to_mm", "mm_per_year"),
    *("from_mm3", "to_mm3", "mm3_per_year", "status", "change_mm", "scatter_mm", "within_scatter"),
    *("change_mm3", "scatter_mm3", "volume_within_scatter", "same_level_from_mm", "equal_area_change_mm"),
    *("shared_length_mm", "from_lesion", "to_lesion", "likeness", "warnings", "reasons", "error"),
)
KEYS = ("patient", "from_case", "to_case", "target")
FAILED, NO_LESIONS, ONE_VISIT = "failed", "no_lesions", "one_visit"
SHORT_INTERVAL_YEARS = 0.4
SHORT_INTERVAL = Notice("short_interval", "The interval is short, so a yearly rate magnifies the method's scatter.")
OTHER_MAKER = Notice(
    "other_maker",
    "The two masks were not made by the same model, or only one was corrected. A change may be one of outlining.",
)
SAME_FIGURES = Notice(
    "same_figures", "The two cases have the very same measures. They may be one scan under two names."
)
DOUBTS = ("doubtful_mask", "levels_uncertain", "other_maker", "same_figures")  # the list of patients points these out
Row = dict[str, Any]


@dataclass(frozen=True)
class Pair:
    """Two successive visits, or what stands in their place. ``targets`` are rows less what all of them share."""

    from_case: str | None = None
    to_case: str | None = None
    years: float | None = None
    status: str = "compared"
    likeness: float | None = None
    targets: list[Row] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    error: str | None = None
    error_code: str | None = None

    @classmethod
    def of(cls, comparison: Comparison, years: float) -> "Pair":
        earlier, later = comparison.earlier, comparison.later
        return cls(
            earlier.case,
            later.case,
            round(years, 4),
            "compared" if comparison.changes else NO_LESIONS,
            _rounded(comparison.likeness),
            [_target(change, years) for change in comparison.changes],
            [*comparison.warnings, *[SHORT_INTERVAL] * (years < SHORT_INTERVAL_YEARS), *_of_visits(earlier, later)],
        )

    def rows(self) -> list[Row]:
        shared = {key: value for key, value in vars(self).items() if key in COLUMNS}
        return [
            shared | target | {"warnings": " | ".join([*target.get("warnings", ()), *self.warnings])}
            for target in self.targets or [{}]
        ]

    def as_json(self) -> Row:
        return vars(self) | {"warning_codes": [warning.code for warning in self.warnings]}

    @property
    def widest(self) -> Row | None:
        return max(self.targets, key=lambda target: target["to_mm"] or target["from_mm"] or 0, default=None)

    @property
    def is_doubtful(self) -> bool:
        return any(warning.code in DOUBTS for warning in self.warnings)

    @property
    def changed(self) -> list[Row]:
        return [one for one in self.targets if one["within_scatter"] is False or one["status"] in ("new", "vanished")]


def _target(change: Change, years: float) -> Row:
    before, after = change.before, change.after
    row = {
        "target": change.target,
        "status": change.status,
        "from_mm": before.diameter_mm,
        "to_mm": after.diameter_mm,
        "change_mm": change.change_mm,
        "mm_per_year": None if change.change_mm is None else change.change_mm / years,
        "scatter_mm": change.scatter_mm,
        "within_scatter": change.within_scatter,
        "from_mm3": before.volume_mm3,
        "to_mm3": after.volume_mm3,
        "change_mm3": change.change_mm3,
        "mm3_per_year": None if change.change_mm3 is None else change.change_mm3 / years,
        "scatter_mm3": change.scatter_mm3,
        "volume_within_scatter": change.volume_within_scatter,
        "same_level_from_mm": change.same_level_from_mm,
        "equal_area_change_mm": change.equal_area_change_mm,
        "shared_length_mm": change.shared_length_mm,
        "from_lesion": before.lesion,
        "to_lesion": after.lesion,
        "reasons": change.reason,
        "warnings": list(change.warnings),
        "warning_codes": [warning.code for warning in change.warnings],
    }
    return {key: _rounded(value) for key, value in row.items()}


def _rounded(value: Any) -> Any:
    return round(float(value), 3) + 0.0 if isinstance(value, float) else value


def _of_visits(earlier: Visit, later: Visit) -> list[Notice]:
    """What limited either visit's own result limits their comparison."""
    before, after = _limits(earlier), _limits(later)
    warnings = [OTHER_MAKER] * (earlier.values["model"] != later.values["model"])
    if earlier.surfaces and earlier.values | {"case": ""} == later.values | {"case": ""}:
        warnings.append(SAME_FIGURES)
    for text, code in (before | after).items():
        whose = "Both visits" if text in before and text in after else "Earlier" if text in before else "Later"
        warnings.append(Notice(code, f"{whose}: {text}"))
    return warnings


def _limits(visit: Visit) -> dict[str, str]:
    """The code of each sentence."""
    values = visit.values
    limits = dict(zip(values["warnings"], values["warning_codes"], strict=True))
    if (values.get("review_score") or 0) >= DOUBTFUL:
        limits[" ".join(["The mask needs a look.", *values["review_reasons"]])] = "doubtful_mask"
    return limits


def page_name(patient: str) -> str:
    """A name that is not safe as a file's everywhere gets a hash, which keeps it apart from its look-alikes."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", patient)[:60]
    return f"{PAGES}/{plain}{'' if plain == patient else '-' + opaque_key(patient)[:8]}.html"


class GrowthFolder:
    """Replaces only what an earlier run wrote. What a person has changed since is carried over or copied."""

    def __init__(self, written: Written, bundle: str, title: str, patients: Sequence[str]) -> None:
        self.written, self.bundle, self.title = written, bundle, title
        self.studied: dict[str, list[Pair]] = {}
        for name in (TABLE, STORED, INDEX, *map(page_name, patients)):
            if (written.folder / name).exists() and name not in written.files and not written.overwrite:
                advice = "Choose another --output_dir, or add --overwrite true."
                raise UserError(f"{written.folder} holds a {name} that no run wrote. {advice}", Fault.PROTECTED)

    def add(self, patient: str, pairs: list[Pair], pictures: list[dict[str, Any] | None]) -> None:
        self.studied[patient] = pairs
        with self.written.replacing(page_name(patient)) as path:
            shown = list(zip(pairs, pictures, strict=True))
            write_page(path, "growth_patient.html", title=self.title, patient=patient, pairs=shown, index=INDEX)

    def finish(self) -> None:
        pairs = [(patient, pair) for patient, own in self.studied.items() for pair in own]
        rows = [
            {"patient": patient, **row} for patient, pair in pairs if pair.status != ONE_VISIT for row in pair.rows()
        ]
        self.written.update_table(TABLE, rows, COLUMNS, KEYS)
        with self.written.replacing(STORED) as path:
            stored = [{"patient": patient, **pair.as_json()} for patient, pair in pairs]
            header = {"format_version": FORMAT_VERSION, "bundle": self.bundle, "versions": versions()}
            write_json(path, header | {"pairs": stored})
        with self.written.replacing(INDEX) as path:
            listed = [
                (patient, page_name(patient), pair) for patient, pair in sorted(pairs, key=lambda one: _urgency(one[1]))
            ]
            write_page(
                path, "growth_index.html", title=self.title, listed=listed, patients=len(self.studied), table=TABLE
            )
        self._remove_earlier_pages()

    def _remove_earlier_pages(self) -> None:
        """Of patients who have left the table, as they would pass for current. An edited page stays."""
        current = set(map(page_name, self.studied))
        for path in (self.written.folder / PAGES).glob("*.html"):
            name = f"{PAGES}/{path.name}"
            if name not in current and self.written.files.get(name) == bytes_digest(path).hex():
                path.unlink()


def _urgency(pair: Pair) -> tuple[bool, bool, bool, float]:
    """Failures first, then new lesions, then the fastest growth."""
    is_new = any(target["status"] == "new" for target in pair.targets)
    rate = max((target["mm_per_year"] or 0 for target in pair.changed), default=0)
    return pair.status != FAILED, not is_new, not pair.changed, -rate
