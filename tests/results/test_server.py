"""The review server, as its pages and as strangers see it."""

import json
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from custom_components.errors import UserError
from custom_components.workflows.review.server import serving
from tests.results.study import cubes, sac_of, save
from tests.toys import HEAD, cli, read, toy_scan, voxels

CUBE = (10, 10, 5)


class Client:
    def __init__(self, address):
        self.address = address

    def open(self, path, body=None, **headers):
        content = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | headers
        return build_opener(ProxyHandler({})).open(Request(self.address + path, content, headers), timeout=120)

    def state(self, case):
        return json.load(self.open(f"api/state?case={quote(case)}"))

    def act(self, action, case, **details):
        return json.load(self.open(f"api/{action}", {"case": case, **details}))

    def refusal(self, action, case, **details):
        with pytest.raises(HTTPError) as error:
            self.act(action, case, **details)
        return json.load(error.value)["error"]

    def judge(self, case, verdict):
        return self.act("verdict", case, verdict=verdict, reviewer="AB", mask=self.state(case)["mask"])


@contextmanager
def served(out):
    with serving(out) as (server, address):
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        try:
            yield Client(address)
        finally:
            server.shutdown()
            thread.join()


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It did not happen within a minute.")


def test_it_answers_only_its_own_pages_with_the_token(study):
    with served(study.out) as client:
        parts = urlsplit(client.address)
        assert parts.hostname == "127.0.0.1" and b"review-data" in client.open("").read()
        bare, verdict = Client(f"http://{parts.netloc}/"), {"case": "a", "verdict": "excluded"}
        strangers = [(bare, {}), (Client(f"{bare.address}{'x' * 32}/"), {})]
        headers = [{"Origin": "https://example.org"}, {"Host": "example.org"}, {"Sec-Fetch-Site": "cross-site"}]
        strangers += [(client, one) for one in [*headers, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]]
        for who, header in strangers:
            for path, body in (("index.html", None), ("a/report.html", None), ("api/verdict", verdict)):
                with pytest.raises(HTTPError) as error:
                    who.open(path, body, **header)
                assert error.value.code == 403
        for path in ("sources.json", "a/mask.nii.gz", "../scans/report.html", "%2E%2E/scans/report.html"):
            with pytest.raises(HTTPError) as error:
                client.open(path)
            assert error.value.code == 404
        for name in ("../scans", str(study.scans), None, ["a"]):
            with pytest.raises(HTTPError):
                client.act("note", name, note="x")
        with pytest.raises(UserError, match="already being reviewed"), serving(study.out):
            pass
    assert not list(study.folder.rglob("review.json"))


def test_each_action_is_saved_measured_and_can_be_undone(study):
    automatic, sac = study.voxels_listed("a"), sac_of(0)
    with served(study.out) as client:
        client.act("add_point", "a", kind="not_aneurysm", ras_mm=sac)
        assert study.values("a")["lesions"] == []  # the figures are there when the answer comes
        inner = [sac[0] + 2.5, *sac[1:]]
        state = client.act("add_point", "a", kind="aneurysm", ras_mm=inner)  # it overrules the point before
        assert [point["kind"] for point in state["points"]] == ["aneurysm"] and study.values("a")["lesions"][0][
            "pointed"
        ]
        assert "on no vessel" in client.refusal("add_point", "a", kind="aneurysm", ras_mm=[*sac[:2], sac[2] - 12])
        assert "changed nothing" in client.refusal(
            "add_point", "b", kind="not_aneurysm", ras_mm=[*sac[:2], sac[2] - 14]
        )
        assert client.judge("a", "accepted")["verdict"] == "accepted"
        assert "just been accepted" in client.refusal("verdict", "a", verdict="excluded", mask=state["mask"])
        assert b"Accepted" in client.open("a/report.html").read()
        assert b",pointed,accepted,AB," in client.open("measurements.csv").read()
        assert [len(client.act("undo", "a")["points"]) for _ in range(3)] == [1, 1, 0]
        assert "nothing to undo" in client.refusal("undo", "a")
    assert (study.voxels_listed("a"), study.row("a")["verdict"]) == (automatic, "")
    assert (study.out / "a/report.html").is_file() and b"review-data" not in (study.out / "a/report.html").read_bytes()


def test_saved_mask_appears_by_itself_and_an_older_tab_cannot_accept_it(study):
    with served(study.out) as client:
        seen = client.state("a")["mask"]
        save(study.out / "a/mask.seg.nrrd", cubes(CUBE))
        eventually(lambda: study.row("a")["status"] == "done" and study.voxels_listed("a") == 216)
        assert "has changed" in client.refusal("verdict", "a", verdict="accepted", mask=seen)
        assert client.act("discard_corrections", "a")["mask"] == seen
        assert client.act("undo", "a")["corrections"] == ["mask.seg.nrrd"]
        save(study.out / "a/mask_corrected.nii.gz", cubes((20, 20, 5)))
        eventually(lambda: "different corrections" in (client.state("a")["error"] or ""))
        assert b"has no figures" in client.open("a/report.html").read()
        (study.out / "a/mask_corrected.nii.gz").unlink()
        eventually(lambda: client.state("a")["has_page"])
    assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), cubes(CUBE))


def test_two_tabs_and_a_run_lose_nothing(study):
    corners = [(10, 10, 2), (20, 10, 2), (26, 20, 2)]
    save(study.out / "a/mask.nii.gz", cubes(*corners))
    places = [(toy_scan(HEAD)[2] @ [*np.add(corner, 2), 1])[:3].tolist() for corner in corners[:2]]
    study.update()
    study.add_scan("c", 2)
    with served(study.out) as client, ThreadPoolExecutor(3) as tabs:
        actions = [tabs.submit(client.act, "add_point", "a", kind="not_aneurysm", ras_mm=at) for at in places]
        actions.append(tabs.submit(client.act, "note", "b", note="seen"))
        study.infer(overlap=0.3)
        for action in actions:
            action.result()
        assert b"c/report.html" in client.open("index.html").read() or client.open("c/report.html").status == 200
    assert [(row["case"], row["status"]) for row in study.rows()] == [(case, "done") for case in "abc"]
    assert study.voxels_listed("a") == 4**3 and study.row("b")["review_note"] == "seen"
    assert np.array_equal(voxels(study.out / "a/corrected.nii.gz"), cubes(*corners))


def test_command_prints_its_address_and_a_kill_loses_no_decision(study):
    with subprocess.Popen(cli("review", study.out), stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line))))
            client.judge("b", "excluded")
            client.act("add_point", "a", kind="not_aneurysm", ras_mm=sac_of(0))
        finally:
            process.send_signal(signal.SIGKILL)
    study.update()
    assert [(row["lesion_count"], row["verdict"]) for row in study.rows()] == [("0", ""), ("1", "excluded")]
    assert (study.out / "a/report.html").is_file() and read(study.out / "b/review.json")["reviewer"] == "AB"
