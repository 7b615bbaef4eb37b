"""What uvicorn serves."""

from importlib import import_module

from monailabel.config import settings

from ..guard import guarded

# With no origin, it would tell browsers that all are allowed. Its start-up fails on one set in the environment.
settings.MONAI_LABEL_CORS_ORIGINS = [f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"]
app = guarded(import_module("monailabel.app").app)
