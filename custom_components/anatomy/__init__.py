"""What a scan shows without a network: the body part, the skull, contrast, and whether a mask can be right."""
