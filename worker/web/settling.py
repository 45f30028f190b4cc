"""Waiting until a page has shown what it is going to show."""

import asyncio
import re
import time
from typing import Any

from playwright.async_api import Error, Page

from worker.failures import SourceError
from worker.web.page_scripts import _STATE_SCRIPT
from worker.web.traffic import PageTraffic

QUIET_PERIOD = 0.5  # seconds without a request or a change of text, after which a page has settled

_LOADING = re.compile(r"^(?:loading|please wait|lädt|wird geladen|chargement|cargando)[ .…]*$", re.I | re.M)


async def _wait_until_settled(page: Page, traffic: PageTraffic, selector: str | None, patience: float) -> None:
    """A page that never comes to rest is taken as it is when patience ends, if it has more than a spinner."""
    last: dict[str, Any] | None = None
    since = time.monotonic()
    while not traffic.failure:
        now, state = time.monotonic(), await _page_state(page, selector)
        if state is None or state != last or traffic.is_busy(now):
            last, since = state, now
        if state and not state["parsing"]:
            failed = traffic.response is not None and not traffic.response.ok
            spinning = len(state["start"]) < 300 and _LOADING.search(state["start"]) is not None
            ready = (
                failed or not state["page"] or (state["found"] and state["start"] and not spinning and not state["due"])
            )
            if now >= patience and spinning and not (failed or (selector and state["found"])):
                raise SourceError("the page never got past “loading”.")
            if now >= patience or (ready and now - max(since, traffic.last_finished_at) >= QUIET_PERIOD):
                return
        await asyncio.sleep(0.1)


async def _page_state(page: Page, selector: str | None) -> dict[str, Any] | None:
    """None while the page is replacing itself with another."""
    try:
        state: dict[str, Any] = await page.evaluate(_STATE_SCRIPT, selector)
    except Error as error:
        if "navigat" not in error.message:
            raise
        return None
    return state
