"""From a mask of any quality to a vessel's centreline and sections."""
