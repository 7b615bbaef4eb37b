"""Self-contained HTML pages, in which all text is escaped."""

import base64
import gzip
import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from .. import __version__
from ..io.atomic import write_text

FOLDER = Path(__file__).parent
NIIVUE = "niivue-0.69.0.umd.js"
WEBASSEMBLY = r'"AGFzbQ[A-Za-z0-9+/=]+"'  # in base64


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Render a file of ``templates/``. A page extends ``base.html`` and fills its blocks ``title`` and ``content``."""
    write_text(path, render(template_name, **context))


def render(template_name: str, **context: Any) -> str:
    return _environment().get_template(template_name).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(static=_static, packed_niivue=_packed_niivue, version=__version__)
    environment.filters.update(css_string=_css_string, url_part=lambda text: quote(text, safe=""))
    return environment


def _static(name: str) -> Markup:
    """One of our own files, to be written into the page as it is."""
    return Markup((FOLDER / "static" / name).read_text(encoding="utf-8"))


@cache
def _packed_niivue() -> str:
    """Gzipped, and without its decoders for Zarr, which are over half of it and which no page uses."""
    script = re.sub(WEBASSEMBLY, '""', _static(NIIVUE))
    return base64.b64encode(gzip.compress(script.encode(), mtime=0)).decode()


def _css_string(text: str) -> Markup:
    """Any text as a quoted string, in which nothing can end the string or the style sheet."""
    escaped = "".join(one if one.isalnum() else f"\\{ord(one):06x}" for one in Markup.escape(text).unescape())
    return Markup(f'"{escaped}"')
