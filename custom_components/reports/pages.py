"""Self-contained HTML pages, in which all text is escaped."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from .. import __version__
from ..io.atomic import write_text

FOLDER = Path(__file__).parent


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Render a file of ``templates/``. A page extends ``base.html`` and fills its blocks ``title`` and ``content``."""
    write_text(path, _environment().get_template(template_name).render(context))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(static=_static, version=__version__)
    return environment


def _static(name: str) -> Markup:
    """One of our own files, to be written into the page as it is."""
    return Markup((FOLDER / "static" / name).read_text(encoding="utf-8"))
