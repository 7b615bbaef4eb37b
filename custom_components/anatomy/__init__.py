"""What a scan shows of a mask: whether it can be right, and what it holds."""
