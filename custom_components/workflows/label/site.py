"""What uvicorn serves."""

from monailabel.app import app as unguarded

from .guard import guarded

app = guarded(unguarded)
