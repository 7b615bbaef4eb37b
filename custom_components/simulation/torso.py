"""The body around the aorta, from the hips to the lung apices. Heights are in mm above the aortic bifurcation."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from .aorta import DIAPHRAGM_Z, RENAL_Z, Aorta, Spine
from .canvas import Canvas, Shape, spline


def draw_spine(rng: np.random.Generator) -> Spine:
    heights = np.array([-240, -110, -50, 0, 60, 140, 230, 320, 400, 520])
    curve = np.array([-50, -52, -8, 6, 4, -8, -22, -28, -14, 10]) * rng.uniform(0.6, 1.3)
    scoliosis = rng.normal(0, 4) * np.sin(heights / 70 + rng.uniform(0, 7))
    return PchipInterpolator(heights, np.c_[scoliosis, curve])


class Torso:
    """Paints one patient's organs, in the order in which they hide each other."""

    def __init__(self, canvas: Canvas, spine: Spine, aorta: Aorta, artery_hu: float) -> None:
        self.canvas, self.spine, self.aorta, self.artery_hu = canvas, spine, aorta, artery_hu
        self.rng = rng = canvas.rng
        self.uptake = rng.uniform(0, 1) ** 1.5  # from the early arterial to the portal phase
        self.muscle_hu, self.fat_hu = rng.uniform(25, 62), rng.uniform(-120, -65)
        self.half_width, self.half_depth = rng.uniform(122, 160), rng.uniform(88, 118)
        self.middle_y = self.half_depth - 84
        x, y, _ = canvas.coordinates(canvas.everywhere)
        outline = (np.abs(x / self.half_width) ** 2.5 + np.abs((y - self.middle_y) / self.half_depth) ** 2.5) ** 0.4
        self.trunk = Shape(canvas.everywhere, (outline - 1) * self.half_depth + 1.5 * canvas.lumps)
        self.cavity = self.trunk.grown(-rng.uniform(9, 17))

    def paint(self) -> None:
        self.canvas.paint(self.trunk.grown(self.rng.uniform(4, 32)), self.fat_hu, mottle=self.rng.uniform(3, 16))
        self.canvas.paint(Shape(self.trunk.box, np.maximum(self.trunk.distance, -self.cavity.distance)), self.muscle_hu)
        self._bowel()
        self._abdominal_organs()
        self._chest()
        self._muscles_and_veins()
        self._skeleton()

    def _place(self, x: float, y: float, z: float, jitter: float = 5) -> np.ndarray:
        """A point given from the front of the spine."""
        return np.r_[self.spine(z) + np.array([x, y]), z] + self.rng.normal(0, jitter, 3)

    def _organ(self, at: tuple[float, float, float], radii: tuple[float, float, float], hu: float) -> Shape:
        shape = self.canvas.ellipsoid(self._place(*at), radii * self.rng.uniform(0.85, 1.15, 3), min(radii) / 12)
        self.canvas.paint(shape, hu, mottle=self.rng.uniform(1, 8), within=self.cavity)
        return shape

    def _tube(self, radius: float, *route: tuple[float, float, float], jitter: float = 3) -> Shape:
        size = radius * self.rng.uniform(0.8, 1.2)
        return self.canvas.tubes(spline([[*self._place(*at, jitter), size] for at in route], max(4, size)))

    def _wander(self, start: np.ndarray, radius: float, steps: int) -> Shape:
        route = start + np.cumsum(self.rng.normal(0, 17, (steps, 3)), axis=0)
        route[0] = start
        return self.canvas.tubes(spline(np.c_[route, radius * self.rng.uniform(0.7, 1.2, steps)], 7))

    def _bowel(self) -> None:
        rng, canvas = self.rng, self.canvas
        oral_contrast = rng.uniform(150, 600) if rng.random() < 0.2 else 15
        starts = list(rng.uniform([-110, 30, -110], [110, 120, 160], (rng.integers(14, 45), 3)))
        for z in rng.uniform(20, 95, 2):  # loops that lie on the sac, as the duodenum does
            x, y, _, radius = self.aorta.at(z)
            angle = rng.uniform(0.3, 3.3)
            starts.append(np.array([x + (radius + 7) * np.cos(angle), y + (radius + 7) * np.sin(angle), z]))
        for start in starts:
            loop = self._wander(start, rng.triangular(7, 10, 24), 5)
            canvas.paint(loop, rng.uniform(25, 55) + 50 * self.uptake, within=self.cavity)
            content = rng.choice([rng.uniform(5, 50), oral_contrast, -900], p=[0.5, 0.3, 0.2])
            pockets = 3 + (2 + 2 * canvas.grain[loop.box]).clip(0) * (content < -500)
            canvas.paint(loop.grown(-pockets), content, within=self.cavity)
        for start in rng.uniform([-70, 15, -90], [70, 100, 150], (25, 3)):  # mesenteric vessels and nodes
            vessel_hu = rng.uniform(40, self.artery_hu)
            canvas.paint(self._wander(start, rng.uniform(0.8, 2.5), 3), vessel_hu, within=self.cavity)

    def _abdominal_organs(self) -> None:
        rng, canvas = self.rng, self.canvas
        liver_hu = rng.uniform(40, 65) + 60 * self.uptake
        self._organ((70, 20, 165), (70, 85, 72), liver_hu)
        self._organ((5, 65, 185), (65, 38, 32), liver_hu)
        self._organ((-92, -25, 175), (32, 48, 45), rng.uniform(45, 75) + 90 * self.uptake)  # spleen
        stomach = self._organ((-55, 55, 175), (42, 38, 45), 45 + 30 * self.uptake)
        canvas.paint(stomach.grown(-7), rng.choice([15, 15, -900, 250]), within=self.cavity)
        canvas.paint(self._tube(11, (25, 45, 105), (0, 55, 128), (-70, 10, 145)), 45 + 70 * self.uptake)  # pancreas
        self._organ((0, 25, -135), (38, 38, 30), rng.uniform(0, 30))  # bladder
        cortex_hu = 40 + rng.uniform(0.2, 1) * min(self.artery_hu, 240)
        for side in (-1, 1):
            kidney = self._organ((side * 68, -22, RENAL_Z - 12), (26, 28, 52), cortex_hu)
            canvas.paint(kidney.grown(-7 + 2 * canvas.grain[kidney.box]), 35 + self.uptake * (cortex_hu - 35))
            canvas.paint(kidney.grown(-17), rng.uniform(-80, 20))

    def _chest(self) -> None:
        rng, canvas = self.rng, self.canvas
        if canvas.axes[2][-1] < DIAPHRAGM_Z - 30:
            return
        lung_hu = rng.uniform(-900, -700)
        for side in (-1, 1):
            lung = canvas.ellipsoid(self._place(side * 76, 5, 290), (rng.uniform(58, 72), 125, 150), 2)
            x, y, z = canvas.coordinates(lung.box)
            dome = rng.uniform(215, 245) - ((x - side * 55) ** 2 + (y - 35) ** 2) / 170
            canvas.paint(Shape(lung.box, np.maximum(lung.distance, dome - z)), lung_hu, mottle=35, within=self.cavity)
            hilum = self._place(side * 45, 25, 315)
            for tip in hilum + rng.normal([side * 35, 0, -10], [18, 35, 45], (14, 3)):
                vessel = canvas.tubes(spline([[*hilum, rng.uniform(2, 6)], [*tip, 1]], 10))
                canvas.paint(vessel, self.artery_hu, within=self.cavity)
        right_hu = rng.uniform(60, max(60, 1.4 * self.artery_hu))
        self._organ((-18, 72, 258), (68, 54, 52), 45 + 60 * self.uptake)
        self._organ((-42, 72, 252), (32, 32, 28), self.artery_hu)  # left ventricle
        self._organ((-3, 34, 285), (33, 20, 24), self.artery_hu)  # left atrium
        self._organ((0, 98, 255), (34, 20, 32), right_hu)
        self._organ((34, 64, 262), (22, 26, 30), right_hu)
        canvas.paint(self._tube(13, (-8, 100, 280), (-25, 75, 325), (-25, 45, 335), (-50, 18, 325)), right_hu)
        canvas.paint(self._tube(10, (-22, 55, 330), (10, 38, 322), (48, 32, 315)), right_hu)  # pulmonary arteries
        canvas.paint(self._tube(9, (34, 58, 275), (32, 52, 350), (28, 42, 430)), rng.uniform(60, 1200))  # vena cava
        canvas.paint(self._tube(8, (5, 22, 335), (4, 22, 480)), -980)  # trachea
        canvas.paint(self._tube(7, (-15, 35, 195), (-2, 13, 260), (0, 7, 450)), 35)  # oesophagus

    def _muscles_and_veins(self) -> None:
        rng, canvas = self.rng, self.canvas
        for side in (-1, 1):
            psoas = [(26, -18, 135, 5), (36, -14, 60, 15), (44, -6, -10, 20), (68, 55, -110, 17), (80, 70, -220, 15)]
            size = rng.uniform(0.75, 1.15)
            route = [[*self._place(side * x, y, z, 2), radius * size] for x, y, z, radius in psoas]
            back = self._tube(24, *((side * 30, -66, z) for z in range(-60, 480, 90)))
            crus = self._tube(5, (side * 14, 0, 100), (side * 19, 10, 160), (side * 10 - 6, 28, 195))
            for muscle in (canvas.tubes(spline(route, 8)), back, crus):
                canvas.paint(muscle, self.muscle_hu, mottle=6)
        vein_hu = rng.uniform(30, 55) + 110 * self.uptake
        radius = rng.uniform(8, 13)
        beside = [self.aorta.at(z) for z in (0, 30, 60, 90, 120)]
        cava = [[x + r + radius * 0.8, self.spine(z)[1] + radius, z, radius] for x, _, z, r in beside]
        canvas.paint(canvas.tubes(spline([*cava, [*self._place(28, 42, 240), radius]], 6)), vein_hu, mottle=6)
        for iliac in self.aorta.outer[2:]:
            vein = np.c_[iliac[6:, :3] + [5, -10, 0], np.full(len(iliac) - 6, 6.5)]
            canvas.paint(canvas.tubes(np.r_[[cava[0]], vein]), vein_hu)
        portal = self._tube(6, (15, 65, 50), (15, 52, 125), (45, 45, 160), (85, 20, 170))
        canvas.paint(portal, 45 + 170 * self.uptake)

    def _skeleton(self) -> None:
        rng, canvas = self.rng, self.canvas
        marrow_hu, cortex_hu = rng.uniform(80, 300), rng.uniform(350, 1000)
        cortex_mm, pitch, size = rng.uniform(1, 2.2), rng.uniform(28, 36), rng.uniform(0.88, 1.15)

        def bone(shape: Shape) -> None:
            canvas.paint(shape, cortex_hu, mottle=cortex_hu / 6)
            canvas.paint(shape.grown(-cortex_mm), marrow_hu, mottle=marrow_hu / 6)

        z = -120 + rng.uniform(0, pitch)
        while z < 470:
            radius, height = (
                size * np.interp(z, [-120, -40, 100, 420], [10, 20, 18, 12]),
                pitch * (1 - max(z, 0) / 1300),
            )
            centre = self._place(0, -radius, z, 0.4)
            body = canvas.ellipsoid(centre, (radius * 1.3, radius * 1.1, height))
            dx, dy, dz = (at - c for at, c in zip(canvas.coordinates(body.box), centre, strict=True))
            side_wall = np.hypot(dx / 1.2, dy) - radius * (0.9 + 0.5 * (dz / height) ** 2)
            canvas.paint(Shape(body.box, np.maximum(side_wall, np.abs(dz) - height / 2)), 75)  # the disc
            bone(Shape(body.box, np.maximum(side_wall + 0.5 * canvas.grain[body.box], np.abs(dz) - height * 0.39)))
            for side in (-1, 1):
                arch = np.array([[11, 4, 3, 4], [13, -9, 2, 4.5], [0, -19, -3, 4], [0, -42, -10, 3.5]])
                process = np.array([[13, -8, 2, 4], [36, -13, 3, 3]])
                offset = [*(centre - [0, radius, 0]), 0]
                bone(canvas.tubes(arch * [side, 1, 1, 1] + offset, process * [side, 1, 1, 1] + offset))
                if z > 140:
                    bone(self._rib(centre, side))
            z += height
        for side in (-1, 1):
            wing = []
            for crest in spline([(45, -62, -25), (85, -30, -8), (112, 5, -10), (120, 38, -35)], 8):
                route = np.array([[*crest, 6], [crest[0] * 0.8, crest[1] * 0.8, -70, 6], [76, -5, -130, 13]])
                wing.append(spline(route * [side, 1, 1, 1], 12))
            bone(canvas.tubes(*wing))  # the ilium
            bone(canvas.tubes(np.array([[side * 84, 0, -155, 23], [side * 120, -5, -210, 15]])))
            bone(self._tube(13, (0, -20, -65), (side * 50, -15, -60)))  # sacrum
        front = self.middle_y + self.half_depth - 8
        bone(canvas.tubes(np.array([[0, front, 235, 7], [0, front - 8, 400, 9]])))  # sternum

    def _rib(self, vertebra: np.ndarray, side: int) -> Shape:
        angle = np.linspace(-1.05, 0.9 if vertebra[2] > 220 else 0.1, 8)
        x = side * (self.half_width - 7) * np.cos(angle) ** 0.8
        y = self.middle_y + (self.half_depth - 7) * np.sign(angle) * np.abs(np.sin(angle)) ** 0.8
        route = np.c_[x, y, vertebra[2] - 32 * (angle + 1.05), np.full(8, 5)]
        return self.canvas.tubes(spline([[*(vertebra + np.array([side * 18, -12, 5])), 4.5], *route], 10))
