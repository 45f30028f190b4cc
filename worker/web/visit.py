"""One check in the browser: a fresh context behind a proxy of its own, from the address to the settled page."""

import asyncio
import time
from contextlib import suppress
from importlib.metadata import version

from playwright.async_api import Browser, BrowserContext, Error, Page

from shared.connections import url_origin
from worker.failures import SourceError
from worker.web.chromium import proxy_settings
from worker.web.client import MAX_BODY_BYTES, Document, FetchRequest, SourceUnreachableError
from worker.web.guard import AddressGuard
from worker.web.page_scripts import _INIT_SCRIPT, _SNAPSHOT_SCRIPT
from worker.web.proxy import MAX_TRANSFER_BYTES, GuardedProxy
from worker.web.settling import _wait_until_settled
from worker.web.traffic import PageTraffic

_NOT_A_PAGE_MESSAGE = "it is a file, not a page. Leave out “in browser”."


class BrowserCrashedError(Exception):
    """Chromium or its driver died or hangs, and must be started anew."""


async def visit_page(browser: Browser, guard: AddressGuard, request: FetchRequest, deadline: float) -> Document:
    if not request.url.lower().startswith(("http://", "https://")):
        raise SourceError("the address is not http or https.", permanent=True)
    context = None
    try:
        async with GuardedProxy(guard) as proxy, asyncio.timeout(deadline):
            context = await browser.new_context(
                proxy=proxy_settings(proxy),
                accept_downloads=False,
                service_workers="block",
                user_agent=f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
                f"Chrome/{browser.version} Safari/537.36 Watchgate/{version('watchgate')}",
            )
            return await _load_page(context, proxy, request, time.monotonic() + deadline / 2)
    except TimeoutError:
        if context is None:
            raise BrowserCrashedError from None
        raise SourceUnreachableError(f"the page did not load within {deadline:g} seconds.") from None
    except SourceError:
        raise
    except Exception as error:  # Playwright raises plain exceptions once its driver has died
        if context is None:
            raise BrowserCrashedError from error
        if not isinstance(error, Error):
            raise
        raise SourceError("the browser crashed while reading it.") from None
    finally:
        if context is not None:
            await _close_context(context)


async def _close_context(context: BrowserContext) -> None:
    try:
        await asyncio.wait_for(context.close(), 5)
    except Exception as error:
        raise BrowserCrashedError from error


async def _load_page(context: BrowserContext, proxy: GuardedProxy, request: FetchRequest, patience: float) -> Document:
    await context.add_init_script(_INIT_SCRIPT)
    page = await context.new_page()
    context.on("page", lambda popup: popup.close())
    traffic = await PageTraffic.attach(page, request)
    try:
        await page.goto(request.url, wait_until="commit", timeout=0)
    except Error as error:
        if "net::" not in error.message and "Download" not in error.message:
            raise
        traffic.failure = traffic.failure or (request.url, error.message)
    await _wait_until_settled(page, traffic, request.wait_for, patience)
    if proxy.transferred_bytes > MAX_TRANSFER_BYTES:
        raise SourceError(f"the page loads more than the limit of {MAX_TRANSFER_BYTES // 10**6} MB.", permanent=True)
    return await _build_document(page, traffic, proxy)


async def _build_document(page: Page, traffic: PageTraffic, proxy: GuardedProxy) -> Document:
    answer = traffic.response
    if answer is None:
        raise _load_error(proxy, *(traffic.failure or (page.url, "")))
    # The validators are those of the page's shell, and say nothing of what its scripts fetch.
    headers = {name: value for name, value in answer.headers.items() if name not in ("etag", "last-modified")}
    if traffic.failure:
        if answer.ok and answer.status != 204:
            raise _load_error(proxy, *traffic.failure)
        return Document(answer.url, answer.status, headers)
    if answer.ok and "html" not in await page.evaluate("document.contentType"):
        raise SourceError(_NOT_A_PAGE_MESSAGE, permanent=True)
    body = b"<!doctype html>" + (await page.evaluate(_SNAPSHOT_SCRIPT, MAX_BODY_BYTES)).encode(errors="replace")
    if len(body) > MAX_BODY_BYTES:
        raise SourceError(f"it is larger than the limit of {MAX_BODY_BYTES // 10**6} MB.", permanent=True)
    return Document(page.url, answer.status, headers | {"content-type": "text/html; charset=utf-8"}, body)


def _load_error(proxy: GuardedProxy, url: str, error: str) -> SourceError:
    with suppress(ValueError):
        _, host, port = url_origin(url)
        if failure := proxy.failures.get((host or "", port)):
            return failure
    if "Download" in error or "ERR_ABORTED" in error:
        return SourceError(_NOT_A_PAGE_MESSAGE, permanent=True)
    if "ERR_CERT" in error:
        return SourceUnreachableError("the server's certificate is not valid.")
    if "ERR_SSL" in error:
        return SourceUnreachableError("no secure connection could be made. Does the server speak only http://?")
    if "TOO_MANY_REDIRECTS" in error:
        return SourceError("it redirects too many times.")
    if any(sign in error for sign in ("ERR_UNSAFE", "URL_SCHEME", "INVALID_URL")):
        return SourceError("the address, or one that it redirects to, is not one that a browser opens.", permanent=True)
    return SourceUnreachableError("the server broke off its answer, or garbled it.")
