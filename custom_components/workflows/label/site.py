"""What uvicorn serves."""

from importlib import import_module
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.utils.app import app_instance
from monailabel.utils.async_tasks.task import AsyncTask
from monailabel.utils.async_tasks.utils import processes

from ..guard import guarded
from .refusals import as_http_error

_start = AsyncTask.run


def _start_unless_refused(method: str, request: Any = None, params: Any = None, **options: Any) -> Any:
    """Every training request passes here. MONAI Label gives an app no say before it has answered "submitted"."""
    is_busy = processes(method) and not options.get("enqueue")  # it refuses that itself
    if method == "train" and not is_busy:
        with as_http_error():
            app_instance().check_training((request or {}) | (params or {}))
    return _start(method, request, params, **options)


AsyncTask.run = _start_unless_refused
# With no origin, it would tell browsers that all are allowed. Its start-up fails on one set in the environment.
settings.MONAI_LABEL_CORS_ORIGINS = [f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"]
app = guarded(import_module("monailabel.app").app)
