"""Reviewing in headless Chromium, with the keys and buttons that a person uses."""

import pytest

from tests.results.study import Study, cubes, save
from tests.results.test_server import served
from tests.toys import AORTA, HEAD, read


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(120_000)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    context.close()
    assert not errors


def shows(page, selector, text):
    page.locator("body:not(.behind, .busy)").locator(selector, has_text=text).first.wait_for()


def test_one_key_gives_a_verdict_and_goes_on_and_another_takes_it_back(trained, tmp_path, page):
    study = Study(tmp_path, trained(HEAD)[1], ["a", "b #1", "c"])
    study.infer()
    with served(study.out) as client:
        page.goto(client.address)
        page.get_by_role("button", name="Case", exact=True).click()
        page.locator("#cohort tbody a").first.click()
        page.locator("#reviewer").fill("AB")
        page.locator("#note").fill("axe")  # typing these letters is no shortcut
        page.keyboard.press("Enter")
        for key, next_case in (("a", "b #1"), ("x", "c"), ("u", "b #1"), ("n", "c")):
            page.keyboard.press(key)
            shows(page, "h1", next_case)
            shows(page, "#review-status", "Not reviewed")
        page.keyboard.press("x")  # after the last case comes the list
        shows(page, "header", "1 accepted, 1 excluded")
        with page.expect_response("**/api/undo"):
            page.keyboard.press("u")
    cells = [(row["verdict"], row["reviewer"], row["review_note"]) for row in study.rows()]
    assert cells == [("accepted", "AB", "axe"), ("", "", ""), ("", "", "")]


def test_lesions_are_accepted_dropped_clicked_and_drawn(trained, tmp_path, page):
    study = Study(tmp_path, trained(HEAD)[1], "a")
    study.infer(min_confidence=1, report=True)
    place = study.values("a")["candidates"][0]["point_ras_mm"]
    with served(study.out) as client:
        page.goto(f"{client.address}a/report.html")
        page.get_by_role("button", name="Accept as an aneurysm").click()
        shows(page, ".finding", "1 aneurysm")
        page.get_by_role("button", name="Drop this lesion").click()
        shows(page, ".finding", "no aneurysm found")
        page.wait_for_selector("#viewer.ready", state="attached")
        page.evaluate("ras => window.caseViewer.goTo(ras)", place)
        page.get_by_role("button", name="Show the whole scan").click()
        page.wait_for_function("() => window.caseViewer.state().view === 'added'")
        page.get_by_role("button", name="Outline an aneurysm here").click()
        shows(page, ".finding", "1 aneurysm")
        page.wait_for_function("() => window.caseViewer?.state().view === 'added'")
        assert page.evaluate("window.caseViewer.ras()") == pytest.approx(place, abs=1)
        save(study.out / "a/mask.seg.nrrd", cubes((10, 10, 5), (20, 10, 5)))
        shows(page, ".finding", "2 aneurysms")
    assert study.voxels_listed("a") == 341


def test_landmark_is_clicked_and_a_harmful_one_is_refused(trained, tmp_path, page):
    study = Study(tmp_path, trained(AORTA)[1], "a", AORTA)
    study.infer(report=True)
    centreline = study.values("a")["aneurysm"]["profile"]["centreline_ras_mm"]
    with served(study.out) as client:
        page.goto(f"{client.address}a/report.html")
        page.wait_for_selector("#viewer.ready", state="attached")
        page.evaluate("ras => window.caseViewer.goTo(ras)", centreline[len(centreline) // 5])
        page.get_by_role("button", name="The bifurcation is here").click()
        shows(page, "#review-error", "would hide")
        page.get_by_role("button", name="The lowest renal artery is here").click()
        shows(page, "#decisions summary", "(1)")
        assert study.values("a")["landmarks"]["lowest_renal"]["source"] == "given"
        page.locator("#undo").click()
        shows(page, "#decisions summary", "(0)")
    assert read(study.out / "a/review.json")["points"] == []
