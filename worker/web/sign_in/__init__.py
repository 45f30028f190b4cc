"""Send the requests of a connection that has `login` or `oauth`, and sign in whenever that is needed.

`login` signs in through a form, which `forms` reads and `pages` judges. `oauth` gets an access token.
"""

import asyncio
import html
import time
from dataclasses import replace
from typing import Any, Protocol

from shared.database import Database
from shared.interfaces.sign_in import WebConnection
from shared.jobs.sign_in_attempts import RETRY_GAP, SignInAttempts
from shared.reading.errors import Deferred, SignInRefusedError, SourceError
from shared.tools.answers import remove_secrets
from worker.web.client import Document, FetchRequest, Send, defer_if_late
from worker.web.sign_in.login import FormLogin
from worker.web.sign_in.oauth import OAuthSignIn

_RETRY_ADVICE = (
    "So that no account is locked, I try again only when the credential changes or after `/watch check`, "
    f"and after two refusals no sooner than {RETRY_GAP.seconds // 60} minutes later."
)
_POLL_INTERVAL = 0.2  # seconds, while another worker is signing in


class _Method(Protocol):
    """A way to sign in. Each has its own type of session."""

    credential: str  # changes whenever a setting or a secret does

    async def sign_in(self, request: FetchRequest) -> Any:
        """Return a new session, or raise SourceError."""

    def is_current(self, session: Any) -> bool: ...

    def authorize(self, session: Any, request: FetchRequest) -> FetchRequest: ...

    async def has_expired(self, session: Any, request: FetchRequest, document: Document) -> bool: ...

    async def check_response(self, session: Any, request: FetchRequest, document: Document) -> None:
        """Raise SourceError if the response to a new session must not be taken for content."""


class SignedInClient:
    """Holds one connection's session in this process. It runs on the web client's event loop."""

    def __init__(self, db: Database, name: str, connection: WebConnection, send: Send) -> None:
        """`send` makes the requests of a sign-in. Raise UserError if a variable is not set."""
        self._connection = connection
        self._method: _Method
        if connection.login:
            self._method = FormLogin(connection.login, connection.url, connection.headers_for("read"), send)
        else:
            assert connection.oauth
            self._method = OAuthSignIn(connection.oauth.client("read"))
        self._attempts = SignInAttempts(db, name, self._method.credential)
        self._session: Any = None
        self._lock = asyncio.Lock()
        self._last_failure: tuple[float, SourceError] | None = None

    async def send(self, request: FetchRequest, send: Send) -> Document:
        """Send a request with the session. If that has expired, sign in and send it again, once."""
        started_at = time.monotonic()
        session = self._session
        if session and self._method.is_current(session):
            document = await send(self._method.authorize(session, request))
            if not await self._method.has_expired(session, request, document):
                return await self._without_secrets(document)
        # Shielded, so that a read that runs out of time leaves no sign-in half done.
        session = await asyncio.shield(self._replace_session(session, request, started_at))
        document = await send(self._method.authorize(session, request))
        await self._method.check_response(session, request, document)
        return await self._without_secrets(document)

    async def sign_in(self) -> None:
        """Sign in, unless there is a session."""
        await self._replace_session(None, FetchRequest(self._connection.url), time.monotonic())

    async def _replace_session(self, expired: Any, request: FetchRequest, started_at: float) -> Any:
        """Requests that find the session expired at the same time share one sign-in, and also its failure."""
        async with self._lock:
            if self._session is not None and self._session is not expired:
                return self._session
            if self._last_failure and self._last_failure[0] > started_at:
                raise self._last_failure[1]
            self._session = None
            try:
                self._session = await self._sign_in(request)
            except SourceError as error:
                if isinstance(error, SignInRefusedError):
                    error.args = (f"{error} {_RETRY_ADVICE}",)
                self._last_failure = time.monotonic(), error
                raise
            return self._session

    async def _sign_in(self, request: FetchRequest) -> Any:
        queued_at = time.monotonic()
        while not await asyncio.to_thread(self._attempts.begin):
            defer_if_late(queued_at)
            await asyncio.sleep(_POLL_INTERVAL)
        try:
            session = await self._method.sign_in(request)
        except SignInRefusedError as refusal:
            await asyncio.to_thread(self._attempts.record_refusal, str(refusal))
            raise
        except (SourceError, Deferred):
            await asyncio.to_thread(self._attempts.record_no_answer)
            raise
        await asyncio.to_thread(self._attempts.record_success)
        return session

    async def _without_secrets(self, document: Document) -> Document:
        if not any(kind in document.media_type for kind in ("text/", "json", "xml")):
            return document
        return await asyncio.to_thread(_remove_secrets, document, self._connection.secret_values("read"))


def _remove_secrets(document: Document, secrets: list[str]) -> Document:
    """A page may repeat the password or the token, which must not be stored or posted."""
    text = document.body.decode(errors="surrogateescape")
    masked = remove_secrets(text, [*secrets, *map(html.escape, secrets)])
    return document if masked == text else replace(document, body=masked.encode(errors="surrogateescape"))
