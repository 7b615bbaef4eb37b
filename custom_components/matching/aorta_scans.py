"""Registering two scans on the spine and the tissues around the aorta, which the aorta's levels keep to."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from ..io.volume import Volume
from .aorta_shape import Slide
from .profile import Profile
from .registration import blurred, correlation, details, points_in, refined, smoothed

# Fat, soft tissue and bone look alike in every phase. The flat step hides most of the contrast in organs and veins.
TONES = {-120.0: 0.0, 20.0: 1.0, 150.0: 1.2, 500.0: 2.4}
STEP_MM, COARSE_BLUR_MM, DETAIL_MM = 2.0, 3.0, 6.0
BEHIND_MM, REACH_MM = 35, 55  # a tube this far behind the aorta and this wide holds the spine, and little bowel
WALL_MARGIN_MM = 5  # the aorta itself is left out, as it is what may have changed
STARTS, STARTS_APART_MM = 5, 12  # one vertebra is much like the next, so several starts are followed


def register_spines(
    scans: tuple[Volume, Volume], profiles: tuple[Profile, Profile], slides: list[Slide]
) -> tuple[np.ndarray, float]:
    """The pose, and the correlation of the scans' details under it."""
    fixed, moving = (_around(scan, profile) for scan, profile in zip(scans, profiles, strict=True))
    region = _beside_aorta(fixed, profiles[0])
    points = points_in(fixed, region)
    coarse = blurred(fixed, COARSE_BLUR_MM), blurred(moving, COARSE_BLUR_MM)
    fine = details(fixed, DETAIL_MM), details(moving, DETAIL_MM)

    def evidence(images: tuple[Volume, Volume], pose: np.ndarray) -> float:
        likeness, share = correlation(*images, points, pose)
        return likeness * share**0.25  # a short stretch correlates well by chance

    starts = [slides[0]]
    for slide in sorted(slides[::2], key=lambda slide: -evidence(coarse, slide.pose)):
        if len(starts) < STARTS and all(abs(slide.offset_mm - one.offset_mm) > STARTS_APART_MM for one in starts):
            starts.append(slide)
    poses = refined(*coarse, region, [slide.pose for slide in starts])
    (pose,) = refined(*fine, region, [max(poses, key=lambda pose: evidence(fine, pose))])
    return pose, correlation(*fine, points, pose)[0]


def _around(scan: Volume, profile: Profile) -> Volume:
    spine = profile.points - [0, BEHIND_MM, 0]
    return smoothed(scan, np.array([spine.min(axis=0) - REACH_MM, spine.max(axis=0) + REACH_MM]), STEP_MM, TONES)


def _beside_aorta(image: Volume, profile: Profile) -> np.ndarray:
    points = apply_affine(image.affine, np.indices(image.array.shape).reshape(3, -1).T)
    axis = KDTree(profile.points[::3])
    near = np.isfinite(axis.query(points + np.array([0, BEHIND_MM, 0]), distance_upper_bound=REACH_MM)[0])
    distances, nearest = axis.query(points[near])
    widths = np.interp(
        profile.positions[::3], *(part[profile.measured] for part in (profile.positions, profile.diameters))
    )
    near[near] = distances > widths[nearest] / 2 + WALL_MARGIN_MM
    return near.reshape(image.array.shape)
