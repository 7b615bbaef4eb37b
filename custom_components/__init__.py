"""Segment and measure aneurysms on CT angiography. Research software, not a medical device."""

__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    """``segment`` is imported on first use, since it brings torch with it."""
    if name == "segment":
        from .workflows.segment import segment

        return segment
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
