"""Keeping a folder current while it is reviewed: a mask that is saved there is measured, and the table follows."""

import logging
import threading
import time

from ...errors import UserError
from ...results.case import listing_of
from ...results.folder import Results, Status
from .session import Session

POLL_SECONDS = 0.25
IDLE_FACTOR, LONGEST_IDLE_SECONDS = 5, 8

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(self, results: Results) -> None:
        self.results, self.session = results, Session(results, self._note)
        self.stopped, self.names = threading.Event(), results.names()
        self._unlisted: dict[str, Status] = {}
        self._tabulating = threading.Lock()
        self._seen: dict[str, object] = {}
        self._handled: dict[str, object] = {}

    def run(self) -> None:
        """The open case is looked at often. The others get a small share of the time, however many there are."""
        next_round = 0.0
        while not self.stopped.wait(POLL_SECONDS):
            try:
                if (started := time.monotonic()) >= next_round:
                    self.names = self.results.names()
                    for name in self.names:
                        self.look(name)
                    self.tabulate()
                    next_round = time.monotonic() + min(
                        IDLE_FACTOR * (time.monotonic() - started), LONGEST_IDLE_SECONDS
                    )
                elif self.session.last_opened in self.names:
                    self.look(self.session.last_opened)
            except (OSError, UserError) as error:  # such as a table that a spreadsheet holds open
                logger.warning("%s", error)
                next_round = time.monotonic() + LONGEST_IDLE_SECONDS

    def look(self, name: str) -> None:
        """A case's files must be the same at two looks, so that a mask is not read while it is being saved."""
        listing = listing_of(self.results.path / name)
        if listing == self._seen.get(name) != self._handled.get(name) and not self._must_wait(name):
            if not (self.results.is_settled(name) or self._is_being_written(name)):
                self.session.refresh(name, waits_for_page=self.session.state(name).get("is_current", False))
            self._handled[name] = listing
        self._seen[name] = listing

    def tabulate(self) -> None:
        with self._tabulating:
            if statuses := dict(self._unlisted):
                self.results.tabulate(list(statuses.values()))
                self._unlisted = {name: one for name, one in self._unlisted.items() if one is not statuses.get(name)}

    def _must_wait(self, name: str) -> bool:
        return self.stopped.is_set() or self.session.is_drawing(name)

    def _note(self, status: Status) -> None:
        self._unlisted[status["case"]] = status

    def _is_being_written(self, name: str) -> bool:
        """A run has just stored a new mask, and is about to measure it."""
        try:
            record = self.results.case(name).record
        except UserError:
            return False
        return bool(record and record.measured_with is None and not self.session.errors.get(name))
