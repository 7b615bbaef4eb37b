"""A picture's letters must be true of its pixels."""

import base64
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread

from custom_components.reports.case import pictures
from custom_components.reports.case.slices import STANDARD_PLANES, Plane, direction_letters, draw_plane
from tests.morphometry.shapes import axes, ellipsoid, rod, union, voxelise
from tests.toys import AORTA, TASKS


def letters_and_pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    texts = [text for text in figure.axes[0].texts if "mm" not in text.get_text()]
    sides = {tuple(np.sign(np.round(text.get_position()))): text.get_text() for text in texts}
    return sides, np.asarray(canvas.buffer_rgba())[..., :3].astype(int)


@pytest.mark.parametrize(
    ("name", "centre", "right", "up"),
    [("Axial", (0, 0, 52), "L", "A"), ("Coronal", (0, 0, 40), "L", "S"), ("Sagittal", (0, 0, 40), "P", "S")],
)
def test_right_anterior_superior_thrombus_is_drawn_where_the_letters_say(aorta, name, centre, right, up):
    sides, pixels = letters_and_pixels(draw_plane(aorta, Plane(np.array(centre), *STANDARD_PLANES[name], 100)))
    assert (sides[1, 0], sides[0, 1]) == (right, up)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 12)  # blue
    middle = len(pixels) / 2
    assert columns.mean() < middle - 30 and rows.mean() < middle - 30  # to the left and above, in all three


@given(st.tuples(*[st.integers(-9, 9)] * 3).filter(any))
def test_an_oblique_plane_is_never_a_mirror_image_of_the_standard_one(normal):
    plane = Plane.facing(np.array(normal, float), np.zeros(3), 10)
    assert np.array([plane.right, plane.up]) @ normal == pytest.approx([0, 0], abs=1e-9)
    assert any(plane.right @ right > 0.5 and plane.up @ up > 0.5 for right, up in STANDARD_PLANES.values())


@pytest.mark.parametrize(("direction", "letters"), [((1, 0, 0), "R"), ((0, -0.99, 0.14), "P"), ((-0.6, 0, -0.8), "IL")])
def test_oblique_directions_get_a_second_letter(direction, letters):
    assert direction_letters(np.array(direction)) == letters


def test_the_plot_marks_the_section_beside_it_and_not_a_wider_one(monkeypatch):
    tube = union(rod((0, 0, 0), (0, 0, 160), 10), ellipsoid((0, 0, 120), 27), ellipsoid((0, 0, 40), 19))
    result = TASKS[AORTA].describe("two", voxelise(axes((2, 2, 2)), (-32, -32, -4), (32, 32, 164), tube), None)
    values = result.morphometry.values
    values["sac"] = values["sacs"][1]  # as if the upper one lay in the chest
    monkeypatch.setattr(pictures, "data_uri", lambda figure: figure)
    drawn = pictures.aorta_pictures(result)
    (dot,) = (line for line in drawn["profile"].axes[0].lines if line.get_marker() == "o")
    assert dot.get_xydata()[0] == pytest.approx((120, 38), abs=4)
    label = f"{dot.get_ydata()[0]:.1f} mm"
    assert all(any(label in one.get_text() for one in drawn[name].axes[0].texts) for name in ("profile", "section"))


def test_a_candidate_is_drawn_the_way_round_that_its_letters_say(aorta):
    for uri in pictures.candidate_pictures(aorta, {"point_ras_mm": (0, 0, 40), "max_diameter_mm": 30}).values():
        pixels = imread(io.BytesIO(base64.b64decode(uri.partition(",")[2])), format="webp").astype(int)
        rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 12)  # the blue thrombus
        assert max(rows.mean(), columns.mean()) < 0.45 * len(pixels)
