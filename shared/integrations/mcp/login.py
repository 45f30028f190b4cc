"""`watchgate login`: sign in to a remote server with OAuth, in a browser here or on another machine."""

import os
import shutil
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urljoin, urlsplit

import anyio
import httpx
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

from shared.errors import UserError
from shared.integrations.mcp.client.logins import Side, folder_of, open_login
from shared.integrations.mcp.config import McpConnection
from shared.interfaces.connection import ACCESSES, Access
from shared.settings import strip_quotes
from shared.text import join_words, reveal_invisible, shorten

SIGN_IN_SECONDS = 600
_PURPOSES = {"read": "reading", "write": "writing", "both": "reading and writing"}


def login(connection: McpConnection, accesses: list[Access], scopes: list[str] | None) -> None:
    """Sign in once for each of `accesses`. Without any, replace the logins that there are, or make one for both."""
    if connection.url is None:
        raise UserError(f"“{connection.name}” is a local server. It gets its credentials from read_env and write_env.")
    browser = _Browser()
    for side in _choose_sides(connection, accesses):
        print(f"Signing in to {connection.name} for {_PURPOSES[side]}.")
        _sign_in(connection, side, scopes, browser)
        print("Signed in. There is no need to restart Watchgate.")
    shared = folder_of(connection, "both")
    if folder_of(connection, "read").exists() and folder_of(connection, "write").exists():
        shutil.rmtree(shared, ignore_errors=True)
    elif shared.exists():
        print("The worker has a login that may also write. To keep them apart, sign in with --read and with --write.")


def _choose_sides(connection: McpConnection, accesses: list[Access]) -> list[Side]:
    wanted = accesses or ACCESSES
    sides: list[Side] = [access for access in wanted if not connection.credential_variables(access)]
    if not sides or len(sides) < len(accesses):
        variables = [name for access in wanted for name in connection.credential_variables(access)]
        raise UserError(f"“{connection.name}” uses {join_words(variables, 'and')}. Remove that setting to use a login.")
    is_separate = accesses or len(sides) == 1 or any(folder_of(connection, side).exists() for side in sides)
    return sides if is_separate else ["both"]


def _sign_in(connection: McpConnection, side: Side, scopes: list[str] | None, browser: "_Browser") -> None:
    """Store the tokens aside at first, so that a sign-in that fails leaves the old login as it was."""
    folder = folder_of(connection, side)
    handler = partial(authorize_in_browser, open_url=browser.open, timeout=SIGN_IN_SECONDS)
    try:
        for parent in reversed(folder.parents[:3]):
            parent.mkdir(0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as staging:
            anyio.run(open_login(connection, Path(staging), handler, scopes).authorize)
            folder.mkdir(0o700, exist_ok=True)
            for file in Path(staging).iterdir():
                file.replace(folder / file.name)
    except PreRegistrationRequiredError:
        raise UserError(
            "The server does not let a new client register. Use read_token_env and write_token_env."
        ) from None
    except OAuthError as error:
        cause = "its url must start with https://" if error.reason == "insecure_server_url" else str(error)
        raise UserError(f"Could not sign in: {reveal_invisible(shorten(cause, 300))}.") from None
    except OSError as error:
        raise UserError(f"Cannot store the login in {folder}: {error.strerror}.") from None


class _Browser:
    """Sends a person to the sign-in page. If their browser cannot reach our loopback port, it passes on its address."""

    _local_url = ""

    async def open(self, local_url: str) -> None:
        """`local_url` is on the SDK's loopback port, and redirects to the sign-in page."""
        page = (await anyio.to_thread.run_sync(_get, local_url)).headers["Location"]
        print(f"Open this address in a browser:\n\n{reveal_invisible(page)}\n")
        print("If the browser is on another machine, it ends at a page that does not load. Paste that address here.")
        sys.stdout.flush()
        is_first = not self._local_url
        self._local_url = local_url
        if is_first:
            threading.Thread(target=self._pass_on_pasted_addresses, daemon=True).start()
        if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()  # it may block

    def _pass_on_pasted_addresses(self) -> None:
        # Unbuffered, since Python aborts at exit if another thread holds the lock of `sys.stdin`.
        with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
            for line in filter(bytes.strip, typed):
                if not self._pass_on(strip_quotes(line.decode(errors="replace")).strip("<>")):
                    print("That is not the address at which this sign-in ended. Paste all of it.", flush=True)

    def _pass_on(self, pasted: str) -> bool:
        try:
            parts = urlsplit(pasted if "://" in pasted else f"http://{pasted}")
            if not {"code", "error"} & parse_qs(parts.query).keys():  # such as the sign-in page's own address
                return False
            return _get(urljoin(self._local_url, f"/{parts.path.lstrip('/')}?{parts.query}")).is_success
        except (ValueError, httpx.HTTPError, httpx.InvalidURL):
            return False


def _get(url: str) -> httpx.Response:
    return httpx.get(url, trust_env=False)
