"""Read with an OAuth access token."""

import asyncio
from dataclasses import astuple, replace

from shared.errors import UserError
from shared.oauth import OAuthClient, OAuthRateLimitError, OAuthRefusedError, tokens_for
from shared.reading.errors import SignInRefusedError, SourceError, SourceRateLimitError
from worker.web.client import Document, FetchRequest


class OAuthSignIn:
    """Its sessions are access tokens."""

    def __init__(self, client: OAuthClient) -> None:
        self._tokens = tokens_for(client)
        self.credential = repr(astuple(client))

    async def sign_in(self, request: FetchRequest) -> str:
        try:
            return await asyncio.to_thread(self._tokens.get)
        except UserError as error:
            cause = str(error)[:1].lower() + str(error)[1:]
            if isinstance(error, OAuthRefusedError):
                raise SignInRefusedError(cause) from None
            if isinstance(error, OAuthRateLimitError):
                raise SourceRateLimitError(cause, wait=error.retry_after) from None
            raise SourceError(cause) from None

    def is_current(self, token: str) -> bool:
        return token == self._tokens.cached

    def authorize(self, token: str, request: FetchRequest) -> FetchRequest:
        if any(name.lower() == "authorization" for name, _ in request.credentials):  # a tool may set its own
            return request
        return replace(request, credentials=(*request.credentials, ("Authorization", f"Bearer {token}")))

    async def has_expired(self, token: str, request: FetchRequest, document: Document) -> bool:
        if document.status == 401:
            self._tokens.discard(token)
        return document.status == 401

    async def check_response(self, token: str, request: FetchRequest, document: Document) -> None:
        """A 401 with a new token is reported like that with any other credential."""
