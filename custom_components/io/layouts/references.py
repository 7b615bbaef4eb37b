"""Which scan a label belongs to, where its name does not say."""

from collections.abc import Sequence

from ..source import Source


def scan_of(label: Source, scans: Sequence[Source]) -> Source | None:
    """The series that a DICOM label refers to, or the one scan in the folder of a case's structures."""
    if label.uids:
        # Phases may share a series UID, so the one with the most of its slices wins.
        shared = [len(label.uids & scan.uids) for scan in scans]
        most = max([1, *shared])
        found = [scan for scan, count in zip(scans, shared, strict=True) if count == most]
    elif label.frame:
        found = [scan for scan in scans if scan.frame == label.frame]
    else:
        case, found = label.case or label.name.rpartition("/")[0], []
        others = [scan for scan in scans if scan.path not in label.files]
        if case:
            found = [scan for scan in others if scan.name.casefold() == case.casefold()]
            found = found or [scan for scan in others if scan.name.rpartition("/")[0] == case]
            folder, _, prefix = case.rpartition("/")
            if not found and f"{folder.rpartition('/')[2]}_".startswith(f"{prefix}_"):  # as in p1/p1_lumen
                found = [scan for scan in others if scan.name.rpartition("/")[0] == folder]
    return found[0] if len(found) == 1 else None


def why_unrelated(label: Source, scan: Source) -> str | None:
    """Contours fit any grid, so nothing else would show that they are another patient's."""
    if label.uids & scan.skipped_uids and not label.uids & scan.uids:
        return (
            f"{label.path} was drawn on a reformat or a material map, which is skipped. Give that series without the "
            "others, or draw on the axial one."
        )
    if label.uids and scan.uids and not label.uids & scan.uids and label.frame != scan.frame:
        return f"{label.path} was drawn on another series than {scan.path}. Give the series that it refers to."
    return None


def pair_by_name(wanted: Sequence[Source], offered: Sequence[Source], *, single: bool) -> dict[str, Source]:
    """With ``single``, two lone files that the user named belong together whatever they are called."""
    if single and len(wanted) == len(offered) == 1:
        return {wanted[0].name: offered[0]}
    return {source.name: source for source in offered}


def scans_of(labels: Sequence[Source], scans: Sequence[Source]) -> dict[Source, Source]:
    """Each label's scan: by reference, else by name, else by folder. A label with none is left out."""
    by_name, pairs = {scan.name.casefold(): scan for scan in scans}, {}
    for label in labels:
        named, found = by_name.get(label.name.casefold()), scan_of(label, scans)
        if scan := (found or named) if label.uids else (named or found):
            pairs[label] = scan
    return pairs
