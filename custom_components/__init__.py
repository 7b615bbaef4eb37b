"""Segment and measure aneurysms on CT angiography. Research software, not a medical device."""

__version__ = "0.1.0"
