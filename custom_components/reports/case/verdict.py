"""A person's verdict in a case's files. It changes no measure, so it is written into them without measuring again."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...io.atomic import read_json, write_json, write_text
from ..pages import render
from .files import MEASUREMENTS, REPORT

SECTION = re.compile(r"(?<=<!--verdict-->).*?(?=<!--/verdict-->)", re.DOTALL)


def write_verdict(source: Path, target: Path, verdict: Mapping[str, str | None]) -> None:
    """Copy a case's measurements and report from the folder ``source`` to ``target``, with the verdict in them."""
    if (source / MEASUREMENTS).is_file():
        write_json(target / MEASUREMENTS, read_json(source / MEASUREMENTS) | dict(verdict))
    if (source / REPORT).is_file():
        page, section = (source / REPORT).read_text(encoding="utf-8"), render("verdict.html", **verdict)
        write_text(target / REPORT, SECTION.sub(lambda _: section, page, count=1))
