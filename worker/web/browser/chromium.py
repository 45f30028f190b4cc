"""Launch the system's Chromium: sandboxed, never as root, and with no network access except through our proxy."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shared.logs import log
from shared.reading.errors import SourceError
from worker.web.browser.proxy import GuardedProxy

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserType, ProxySettings

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_INHERITED_VARIABLES = ("PATH", "HOME", "TMPDIR", "LANG", "TZ")
_SANDBOX_ERROR_MARKERS = ("sandboxing failed", "no usable sandbox", "suid sandbox", "failed to move to new namespace")
_NEEDS_SANDBOX_MESSAGE = (
    "“in browser” needs Chromium's sandbox, which this system does not allow. The operator can allow user namespaces,"
    " or set sandbox = false under [browser] in watchgate.toml."
)
_AS_NOBODY_SCRIPT = Path(__file__).with_name("as_nobody.sh")
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",  # only the proxy resolves names
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the same, as the headless shell spells it
    "--autofill-server-url=about:blank",  # otherwise it sends Google a query for each form
    "--disable-quic",
    "--disable-gpu",
    "--disable-domain-reliability",
    "--no-pings",
    "--js-flags=--max-old-space-size=512",
)


class CleanEnvEventLoop(asyncio.SelectorEventLoop):
    """Starts subprocesses with a minimal environment.

    Playwright passes our whole environment, including secrets, to its driver, and has no option to prevent that.
    """

    async def subprocess_exec(self, *arguments: Any, **options: Any) -> Any:
        added = {name: value for name, value in (options.get("env") or {}).items() if name not in os.environ}
        options["env"] = _inherited_env() | added
        return await super().subprocess_exec(*arguments, **options)


def proxy_settings(proxy: GuardedProxy) -> "ProxySettings":
    # By default, loopback and link-local addresses bypass a proxy.
    return {"server": proxy.url, "bypass": "<-loopback>"}


@asynccontextmanager
async def launch_chromium(sandbox: bool = True) -> AsyncIterator["Browser"]:
    """Run Chromium while the context is open.

    No process is left behind: Playwright's driver exits with this process, and Chromium with the driver, because each
    reads a pipe from its parent.
    """
    try:
        from playwright.async_api import async_playwright
    except ImportError:
        cause = "“in browser” needs Playwright. The operator can add it by installing watchgate[browser]."
        raise SourceError(cause, permanent=True) from None
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        cause = "“in browser” needs Chromium. The operator can install it, for example with “apt install chromium”."
        raise SourceError(cause, permanent=True)
    async with AsyncExitStack() as stack:
        blocking_proxy = await stack.enter_async_context(GuardedProxy(None))
        playwright = await stack.enter_async_context(async_playwright())
        browser = await _launch(playwright.chromium, program, blocking_proxy, sandbox)
        try:
            yield browser
        finally:
            with suppress(Exception):  # it may have crashed or hung; the driver kills what is left when it stops
                await asyncio.wait_for(browser.close(), 5)


async def _launch(launcher: "BrowserType", program: str, blocking_proxy: GuardedProxy, sandbox: bool) -> "Browser":
    from playwright.async_api import Error

    try:
        return await launcher.launch(
            executable_path=_AS_NOBODY_SCRIPT if _is_root() else program,
            args=_FLAGS,
            env={**_inherited_env(), "WATCHGATE_CHROMIUM": str(Path(program).absolute())},
            proxy=proxy_settings(blocking_proxy),
            chromium_sandbox=sandbox,
            timeout=20_000,
        )
    except Error as error:
        log.error("could not start Chromium", cause=error.message[:2000])
        if sandbox and any(marker in error.message.lower() for marker in _SANDBOX_ERROR_MARKERS):
            raise SourceError(_NEEDS_SANDBOX_MESSAGE, permanent=True) from None
        raise SourceError("the browser could not be started; the log has the details.") from None


def _is_root() -> bool:
    return os.geteuid() == 0


def _inherited_env() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    if _is_root():
        inherited.pop("TMPDIR", None)  # the profile is created there, and root's may be closed to other users
    return inherited
