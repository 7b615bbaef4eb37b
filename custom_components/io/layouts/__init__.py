"""Which files under a root are scans and labels, and whose they are."""
