"""A head's connected components, with their confidence, candidates and points."""
