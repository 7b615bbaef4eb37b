"""One drawn patient's outline and densities, and the strokes with which their parts are painted."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..io.hounsfield import ENHANCED_BLOOD_HU
from . import torso_tables as table
from .aorta import Aorta, Spine
from .canvas import Canvas, Shape, spline
from .draws import FULL_TURN, choose
from .scanner import BLOOD_HU
from .torso_tables import Organ, Point, Tube

SQUARENESS = 2.5  # the power of the superellipse that is the trunk's outline


def draw_spine(rng: np.random.Generator) -> Spine:
    heights, front = np.transpose(list(table.SPINE_FRONT_MM.items()))
    scoliosis = rng.normal(0, table.SCOLIOSIS_MM) * np.sin(heights / table.SCOLIOSIS_WAVE_MM + rng.uniform(*FULL_TURN))
    return PchipInterpolator(heights, np.c_[scoliosis, front * rng.uniform(*table.SPINE_CURVATURE)])


class Body:
    def __init__(self, canvas: Canvas, spine: Spine, aorta: Aorta, artery_hu: float) -> None:
        self.canvas, self.spine, self.aorta, self.artery_hu = canvas, spine, aorta, artery_hu
        self.rng = rng = canvas.rng
        uptake = rng.random() ** 1.5 * (artery_hu > ENHANCED_BLOOD_HU)  # from the early arterial to the portal phase
        self.hu = {
            name: rng.uniform(*tissue.plain_hu)
            + uptake * tissue.portal_hu
            + rng.uniform(*tissue.arterial_share) * (artery_hu - BLOOD_HU)
            for name, tissue in table.TISSUES.items()
        }
        has_drunk_contrast = rng.random() < table.ORAL_CONTRAST_SHARE
        self.drink_hu = rng.uniform(*(table.ORAL_CONTRAST_HU if has_drunk_contrast else table.FLUID_HU))
        self.half_width, self.half_depth = rng.uniform(*table.HALF_WIDTH_MM), rng.uniform(*table.HALF_DEPTH_MM)
        self.middle_y = self.half_depth - table.BACK_BEHIND_SPINE_MM
        x, y, _ = canvas.coordinates(canvas.everywhere)
        across, deep = np.abs(x / self.half_width), np.abs((y - self.middle_y) / self.half_depth)
        outline = (across**SQUARENESS + deep**SQUARENESS) ** (1 / SQUARENESS)
        self.trunk = Shape(canvas.everywhere, (outline - 1) * self.half_depth + 1.5 * canvas.lumps)
        self.cavity = self.trunk.grown(-rng.uniform(*table.BODY_WALL_MM))

    def place(self, at: Point, jitter_mm: float = 5, side: int = 1) -> np.ndarray:
        """A point given from the front of the spine; with ``side`` -1, mirrored to the left."""
        x, y, z = at
        return np.r_[self.spine(z) + np.array([side * x, y]), z] + self.rng.normal(0, jitter_mm, 3)

    def beside_aorta(self, z: float, radians: float, gap_mm: float) -> np.ndarray:
        """The angle is 0 on the patient's right, and a quarter turn in front."""
        x, y, _, radius = self.aorta.at(z)
        return np.array([x + (radius + gap_mm) * np.cos(radians), y + (radius + gap_mm) * np.sin(radians), z])

    def organ(self, organ: Organ) -> Shape:
        radii = organ.radii_mm * self.rng.uniform(*table.ORGAN_SCALE, 3)
        shape = self.canvas.ellipsoid(self.place(organ.at), radii, lumpy_mm=radii.min() / 12)
        self.fill(shape, organ.tissue, mottle=self.rng.uniform(*table.ORGAN_MOTTLE_HU))
        return shape

    def tube(self, tube: Tube, side: int = 1) -> Shape:
        radius = tube.radius_mm * self.rng.uniform(*table.TUBE_SCALE)
        return self.canvas.tubes(spline([[*self.place(at, 3, side), radius] for at in tube.route], max(4, radius)))

    def wander(self, start: np.ndarray, radius: float, steps: int) -> Shape:
        route = start + np.cumsum(self.rng.normal(0, table.WANDER_STEP_MM, (steps, 3)), axis=0)
        route[0] = start
        return self.canvas.tubes(spline(np.c_[route, radius * self.rng.uniform(*table.TUBE_SCALE, steps)], 7))

    def fill(self, shape: Shape, tissue: str, mottle: float = 0) -> None:
        self.canvas.paint(shape, self.hu[tissue], mottle=mottle, within=self.cavity)

    def gut(self, shape: Shape, wall_mm: float = table.GUT_WALL_MM) -> None:
        """A wall around fluid, what the patient drank, or pockets of gas."""
        self.fill(shape, "gut wall")
        content = choose(self.rng, table.GUT_CONTENTS)
        hu = {"fluid": self.rng.uniform(*table.FLUID_HU), "drink": self.drink_hu, "gas": self.hu["air"]}[content]
        pockets = (2 + 2 * self.canvas.grain[shape.box]).clip(0) if content == "gas" else 0
        self.canvas.paint(shape.grown(-wall_mm - pockets), hu, within=self.cavity)
