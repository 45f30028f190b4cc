"""A remote server that is built on the SDK's `MCPServer`, with the SDK's own OAuth server in front of it."""

import secrets
import socket
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from shared.http_server import serve_in_thread


class OAuthServer:
    """Approves every sign-in at once. A refresh token works once, and its reuse revokes all tokens."""

    def __init__(self):
        self.clients, self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}, {}
        self.refreshes = 0
        self.lifetime = 3600
        self.declines = False
        self.refuses_calls = False  # answer 401 to each call, after counting it
        self.calls = []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **fields
        )
        answer = {"error": "access_denied"} if self.declines else {"code": code}
        return f"{params.redirect_uri}?{urlencode(answer | {'state': params.state})}"

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, code.scopes)

    async def load_refresh_token(self, client, token):
        if token not in self.refresh_tokens:
            self.revoke_all()
        return self.refresh_tokens.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    def revoke_all(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def _issue(self, client, scopes):
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.access_tokens[access] = AccessToken(token=access, client_id=client.client_id, scopes=scopes)
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=" ".join(scopes))

    def _build_app(self, origin):
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            scopes_supported=["read", "write"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        server = MCPServer("desk", auth_server_provider=self, auth=auth, log_level="CRITICAL")

        @server.tool()
        def tickets() -> list[dict[str, str]]:
            token = get_access_token()
            return [{"scopes": " ".join(token.scopes), "token": token.token}]

        @server.tool()
        def page(text: str) -> str:
            return f"Paged with {' '.join(get_access_token().scopes)} and {get_access_token().token}"

        app = server.streamable_http_app(stateless_http=True)

        async def count_calls(scope, receive, send):
            is_call = (b"mcp-method", b"tools/call") in scope.get("headers", ())
            if is_call:
                self.calls.append(dict(scope["headers"])[b"mcp-name"].decode())
            await (Response(status_code=401) if is_call and self.refuses_calls else app)(scope, receive, send)

        return count_calls

    @contextmanager
    def serving(self):
        with socket.create_server(("127.0.0.1", 0)) as sock:
            origin = f"http://127.0.0.1:{sock.getsockname()[1]}"
            self.url = f"{origin}/mcp"
            with serve_in_thread(self._build_app(origin), sock):
                yield self
