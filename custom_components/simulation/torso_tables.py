"""The drawn body's sizes, densities and prevalences.

Places are (right, front, up) in mm: across from the front of the spine, and up from the aortic bifurcation. A pair is a
range from which each patient draws.
"""

from dataclasses import dataclass

from .draws import Range

Point = tuple[float, float, float]

RENAL_Z, DIAPHRAGM_Z, ARCH_Z = 115.0, 190.0, 375.0


@dataclass(frozen=True)
class Tissue:
    """Its density with no contrast, what the portal phase adds, and its share of the arteries' enhancement."""

    plain_hu: Range
    portal_hu: float = 0
    arterial_share: Range = (0, 0)


@dataclass(frozen=True)
class Organ:
    at: Point
    radii_mm: Point
    tissue: str


@dataclass(frozen=True)
class Tube:
    radius_mm: float
    route: tuple[Point, ...]
    tissue: str


TISSUES = {
    "fat": Tissue((-120, -65)),
    "muscle": Tissue((25, 62), 8),
    "liver": Tissue((40, 65), 60),
    "spleen": Tissue((40, 55), 70, (0, 0.25)),
    "gut wall": Tissue((25, 55), 45),
    "pancreas": Tissue((35, 50), 70),
    "urine": Tissue((0, 30)),
    "kidney cortex": Tissue((30, 45), 40, (0.15, 0.5)),
    "kidney medulla": Tissue((28, 40), 110),
    "kidney sinus": Tissue((-80, 20)),
    "vein": Tissue((30, 55), 110),
    "portal vein": Tissue((35, 50), 170),
    "left heart": Tissue((35, 50), 0, (1, 1)),
    "right heart": Tissue((35, 50), 0, (0.1, 1.4)),
    "inflow": Tissue((35, 50), 0, (0.1, 3)),
    "heart muscle": Tissue((35, 50), 60),
    "lung": Tissue((-900, -700)),
    "collapsed lung": Tissue((20, 50), 45, (0.05, 0.25)),
    "effusion": Tissue((0, 25)),
    "air": Tissue((-990, -900)),
    "disc": Tissue((60, 95)),
    "marrow": Tissue((80, 300)),
    "cortical bone": Tissue((350, 1000)),
}

HALF_WIDTH_MM, HALF_DEPTH_MM = (122, 160), (88, 118)
BACK_BEHIND_SPINE_MM = 84
BODY_WALL_MM, OUTER_FAT_MM = (9, 17), (4, 32)
FAT_MOTTLE_HU, ORGAN_MOTTLE_HU, MUSCLE_MOTTLE_HU, LUNG_MOTTLE_HU = (3, 16), (1, 8), 6, 35
ORGAN_SCALE, TUBE_SCALE = (0.85, 1.15), (0.8, 1.2)
SPINE_FRONT_MM = {-240: -50, -110: -52, -50: -8, 0: 6, 60: 4, 140: -8, 230: -22, 320: -28, 400: -14, 520: 10}
SPINE_CURVATURE, SCOLIOSIS_MM, SCOLIOSIS_WAVE_MM = (0.6, 1.3), 4, 70

ABDOMEN = (
    Organ((70, 20, 165), (70, 85, 72), "liver"),
    Organ((5, 65, 185), (65, 38, 32), "liver"),
    Organ((-92, -25, 175), (32, 48, 45), "spleen"),
    Organ((0, 25, -135), (38, 38, 30), "urine"),
)
STOMACH, STOMACH_WALL_MM = Organ((-52, 52, 170), (42, 38, 50), "gut wall"), (3, 8)
PANCREAS = Tube(11, ((25, 45, 105), (0, 55, 128), (-70, 10, 145)), "pancreas")
KIDNEYS = tuple(Organ((x, -22, RENAL_Z - 12), (26, 28, 52), "kidney cortex") for x in (-68, 68))
KIDNEY_LAYERS_MM = {"kidney medulla": 7, "kidney sinus": 17}

ORAL_CONTRAST_SHARE, ORAL_CONTRAST_HU, FLUID_HU = 0.4, (130, 600), (5, 50)
GUT_CONTENTS = {"fluid": 0.4, "drink": 0.4, "gas": 0.2}
GUT_WALL_MM = 3
BOWEL_LOOPS, BOWEL_RADIUS_MM = (14, 45), (7, 10, 24)
BOWEL_REGION = ((-110, 30, -110), (110, 120, 160))
LOOP_ON_SAC_Z, LOOP_ON_SAC_RADIANS = (20, 95), (0.3, 3.3)  # as the duodenum lies
WANDER_STEP_MM = 17
# Long, upright and about as wide as an aorta, which is how it passes for one.
COLON = (
    Tube(20, ((85, 35, -50), (95, 15, 20), (92, 25, 95), (40, 110, 85), (-60, 105, 120)), "gut wall"),
    Tube(15, ((-60, 105, 120), (-105, 20, 160), (-108, 0, 70), (-95, 25, -30), (-35, 55, -85)), "gut wall"),
)
MESENTERIC_VESSELS, MESENTERIC_RADIUS_MM, MESENTERY = 25, (0.8, 2.5), ((-70, 15, -90), (70, 100, 150))

LUNG = Organ((76, 5, 290), (65, 125, 150), "lung")
DOME_TOP_Z, DOME_AT, DOME_CURVE_MM = (215, 245), (55, 35), 170
HILUM, LUNG_VESSELS, LUNG_VESSEL_RADIUS_MM = (45, 25, 315), 14, (2, 6)
LUNG_VESSEL_REACH_MM, LUNG_VESSEL_SPREAD_MM = (35, 0, -10), (18, 35, 45)
COLLAPSE_SHARE, COLLAPSE_Z, COLLAPSE_RADII_MM = 0.3, (215, 290), ((8, 8, 20), (32, 24, 55))
COLLAPSE_RADIANS = (2.6, 4.6)  # from the aorta: to its left and behind it
EFFUSION_SHARE, EFFUSION_FRONT_MM = 0.15, (-55, -15)
HEART = (
    Organ((-18, 72, 258), (68, 54, 52), "heart muscle"),
    Organ((-42, 72, 252), (32, 32, 28), "left heart"),
    Organ((-3, 34, 285), (33, 20, 24), "left heart"),
    Organ((0, 98, 255), (34, 20, 32), "right heart"),
    Organ((34, 64, 262), (22, 26, 30), "right heart"),
)
MEDIASTINUM = (
    Tube(13, ((-8, 100, 280), (-25, 75, 325), (-25, 45, 335), (-50, 18, 325)), "right heart"),  # pulmonary arteries
    Tube(10, ((-22, 55, 330), (10, 38, 322), (48, 32, 315)), "right heart"),
    Tube(9, ((34, 58, 275), (32, 52, 350), (28, 42, 430)), "inflow"),  # superior vena cava
    Tube(8, ((5, 22, 335), (4, 22, 480)), "air"),  # trachea
)
# The oesophagus lies on the aorta, and winds from its right side to its front: the angle at each height.
OESOPHAGUS_RADIANS = {185: 1.9, 215: 1.4, 260: 0.8, 320: 0.5, 345: 0.4}
OESOPHAGUS_RADIUS_MM, HIATUS_HERNIA_SHARE, HERNIA_RADIUS_MM = (5, 9), 0.12, (12, 22)

# Each crus runs up from the spine along the aorta's side, and they meet in front of it: the angle at each height.
CRUS_RADIANS = ({85: -0.9, 130: -0.2, 165: 0.6, 185: 1.4}, {105: 4.0, 140: 3.3, 165: 2.5, 185: 1.7})
CRUS_RADIUS_MM, CRUS_FAT_MM, CRUS_STRANDS_RADIANS = (2.5, 6.5), (0, 3), (-0.45, -0.15, 0.15, 0.45)
PSOAS = {(26, -18, 135): 5, (36, -14, 60): 15, (44, -6, -10): 20, (68, 55, -110): 17, (80, 70, -220): 15}  # radii
PSOAS_SCALE = (0.75, 1.15)
BACK_MUSCLES = tuple(Tube(24, tuple((x, -66, z) for z in range(-60, 480, 90)), "muscle") for x in (-30, 30))
CAVA_RADIUS_MM, CAVA_BESIDE_AORTA_Z, CAVA_TOP = (8, 13), (0, 30, 60, 90, 120), (28, 42, 240)
ILIAC_VEIN_OFFSET_MM, ILIAC_VEIN_RADIUS_MM = (5, -10, 0), 6.5
PORTAL_VEIN = Tube(6, ((15, 65, 50), (15, 52, 125), (45, 45, 160), (85, 20, 170)), "portal vein")

CORTEX_MM, VERTEBRA_HEIGHT_MM, VERTEBRA_SCALE = (1, 2.2), (28, 36), (0.88, 1.15)
VERTEBRA_RADIUS_MM = {-120: 10, -40: 20, 100: 18, 420: 12}
SPINE_Z, LOWEST_RIB_Z, LOWEST_WHOLE_RIB_Z = (-120, 470), 140, 220
VERTEBRAE_SHORTEN_OVER_MM, VERTEBRA_WIDTH_OVER_DEPTH, BONE_SHARE_OF_HEIGHT = 1300, 1.2, 0.78
# Rows of a place and a radius, for the right side. The first two start from the back of a vertebral body.
VERTEBRAL_ARCH = ((11, 4, 3, 4), (13, -9, 2, 4.5), (0, -19, -3, 4), (0, -42, -10, 3.5))
TRANSVERSE_PROCESS = ((13, -8, 2, 4), (36, -13, 3, 3))
FEMUR = ((84, 0, -155, 23), (120, -5, -210, 15))
HIP_SOCKET = (76, -5, -130, 13)
ILIAC_CREST = ((45, -62, -25), (85, -30, -8), (112, 5, -10), (120, 38, -35))
ILIUM_RADIUS_MM, ILIUM_WAIST_Z, ILIUM_WAIST_SCALE = 6, -70, 0.8
SACRUM = Tube(13, ((0, -20, -65), (50, -15, -60)), "marrow")
STERNUM_FROM_FRONT = ((0, -8, 235, 7), (0, -16, 400, 9))
RIB_HEAD, RIB_RADIUS_MM, RIB_DEPTH_MM, RIB_DROP_MM_A_RADIAN = (18, -12, 5), 5, 7, 32
RIB_RADIANS, FLOATING_RIB_RADIANS = (-1.05, 0.9), (-1.05, 0.1)
