"""The review server. It shows patients' scans, so it answers only this machine, and only whoever has its address."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, abort, jsonify, redirect, request, send_file
from werkzeug.serving import BaseWSGIServer, make_server

from ...errors import Fault, UserError
from ...io.points import point
from ...morphometry.grid import world_bounds
from ...reports.case.files import REPORT
from ...reports.case.viewer import view_of
from ...reports.cohort.listing import COHORT_FILES, INDEX, TABLE
from ...reports.pages import render
from ...results.folder import Results
from ...results.lock import REVIEW_ROLE, exclusive
from ..guard import is_own_request
from .watcher import Watcher

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 100_000
WHOLE_SCAN_VOXELS = 20_000_000  # about 0.7 mm for a head, which a browser's 3D texture still holds
QUICK_LIST_CASES = 100  # "Next case" passes through the list, and must not wait while a long one is written
OFFLINE_POLICY, SERVED_POLICY = "connect-src data:", "connect-src 'self' data:"
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}

logger = logging.getLogger(__name__)


def review(folder: Path, *, port: int = 0, reviewer: str = "") -> None:
    """Serve until Ctrl+C. Port 0 is any free one."""
    with serving(folder, port, reviewer) as (server, address):
        logger.info("Open this address in a browser. Stop with Ctrl+C; every decision is saved at once.\n%s", address)
        server.serve_forever()


@contextmanager
def serving(folder: Path, port: int = 0, reviewer: str = "") -> Iterator[tuple[BaseWSGIServer, str]]:
    results, token = Results.open(folder, REVIEW_ROLE), secrets.token_urlsafe(24)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it would log each address, with the token
    with results.claimed(COHORT_FILES):
        results.tabulate()
        watcher = Watcher(results)
        try:
            server = make_server(HOST, port, create_app(watcher, token, reviewer), threaded=True)
        except (OSError, SystemExit) as error:  # werkzeug exits if the port is taken
            raise UserError(f"Port {port} cannot be used. Choose another with --port.", Fault.BUSY) from error
        watching = threading.Thread(target=watcher.run, daemon=True)
        watching.start()
        try:
            yield server, f"http://{HOST}:{server.port}/{token}/"
        finally:
            server.server_close()
            watcher.stopped.set()
            watching.join()
            with watcher.session.turn:
                watcher.session.pages.shutdown()
                watcher.tabulate()


def create_app(watcher: Watcher, token: str, reviewer: str = "") -> Flask:
    """The token is the first part of every path, so the pages' own relative links carry it and no cookie is needed."""
    app, session, results = Flask(__name__, static_folder=None), watcher.session, watcher.results
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def refuse_strangers() -> None:
        given = request.path.split("/")[1].encode()
        if not is_own_request({name.lower(): value for name, value in request.headers.items()}):
            abort(403, "This server answers only its own pages, on this machine.")
        if not secrets.compare_digest(given, token.encode()):
            abort(403, "Open the whole address that aneurysm-bundles review printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[Response, int]:
        return jsonify(error=str(error), error_code=error.code), 409 if error.code == Fault.BUSY else 422

    def known(name: object) -> str:
        """Only a name that the folder lists ever becomes a path."""
        if not isinstance(name, str) or not (
            name in watcher.names or name in session.errors or name in results.names()
        ):
            abort(404, "There is no such case.")
        return name

    def with_controls(page: str, state: dict[str, Any] | None) -> str:
        controls = render("review.html", state=state, api=f"/{token}/api/", reviewer=reviewer)
        return page.replace(OFFLINE_POLICY, SERVED_POLICY, 1).replace("</main>", f"</main>\n{controls}", 1)

    @app.get(f"/{token}/")
    def top() -> Any:
        return redirect(f"/{token}/{INDEX}")

    @app.get(f"/{token}/{INDEX}")
    def index() -> str:
        if not request.args or len(watcher.names) <= QUICK_LIST_CASES:
            watcher.tabulate()
        return with_controls((results.path / INDEX).read_text(encoding="utf-8"), None)

    @app.get(f"/{token}/{TABLE}")
    def table() -> Response:
        watcher.tabulate()
        return send_file((results.path / TABLE).absolute(), as_attachment=True)

    @app.get(f"/{token}/<path:name>/{REPORT}")
    def report(name: str) -> str:
        path = results.path / known(name) / REPORT
        if not session.has_page(name):
            session.refresh(name, waits_for_page=True)
        with exclusive(results.path):  # so that the controls are those of the very mask that the page shows
            state = session.state(name)
            page = path.read_text(encoding="utf-8") if state.get("is_current") and path.is_file() else None
        threading.Thread(target=session.warm_up, args=[name], daemon=True).start()
        return with_controls(page or render("no_report.html", name=name), state)

    @app.get(f"/{token}/api/state")
    def state() -> Response:
        return jsonify(session.state(known(request.args.get("case"))))

    @app.get(f"/{token}/api/whole_scan")
    def whole_scan() -> Response:
        draft = session.draft(known(request.args.get("case")))
        if not (scan := draft.masks.scan):
            raise UserError("This folder does not know the case's scan. Give it to update with --image_dir.")
        bounds = world_bounds(scan)
        step_mm = max(scan.spacing.min(), np.cbrt(np.ptp(bounds, axis=0).prod() / WHOLE_SCAN_VOXELS))
        return jsonify(view_of(draft.current.mask, scan, bounds, step_mm))

    @app.post(f"/{token}/api/<action>")
    def act(action: str) -> Response:
        body = request.get_json()
        if not isinstance(body, dict):
            abort(400, "The request must be a JSON object.")
        name, note = known(body.get("case")), body.get("note") or None

        def given_point() -> Any:
            ras_mm = body.get("ras_mm")
            place = ras_mm if isinstance(ras_mm, list) else ()
            return point(str(body.get("kind")), place, results.task.point_kinds, "The request")

        actions: dict[str, Callable[[], None]] = {
            "verdict": lambda: session.set_verdict(
                name, body.get("verdict"), body.get("reviewer") or None, body.get("mask"), body.get("seen")
            ),
            "note": lambda: session.set_note(name, note),
            "range": lambda: session.set_range(name, body.get("z_range_mm")),
            "add_point": lambda: session.add_point(name, given_point()),
            "remove_point": lambda: session.remove_point(name, given_point()),
            "discard_corrections": lambda: session.discard_corrections(name),
            "undo": lambda: session.undo(name),
        }
        actions.get(action, lambda: abort(404))()
        return jsonify(session.state(name))

    return app
