"""The playground's three servers: the Slack stand-in, the page and the sample shop."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playground.chat import PlaygroundSlack, create_chat_app
from playground.config import ENDPOINTS_FILE, HOST, load_endpoints
from playground.shop import Shop, create_shop_app
from playground.slack.schema import Json
from shared.http_server import listen, serve_in_thread


@contextmanager
def serve_playground(home: Path, manifest: Json, request_url: str) -> Iterator[PlaygroundSlack]:
    wiring = load_endpoints(home)
    chat = PlaygroundSlack(home, wiring, manifest)
    shop = Shop(home)
    chat.request_url = request_url
    apps = {
        wiring.shop_port: create_shop_app(shop, wiring.shop_url, wiring.shop_token),
        wiring.page_port: create_chat_app(chat, shop, wiring.shop_url),
    }
    with ExitStack() as stack:
        stack.enter_context(chat.serving(wiring.slack_port))
        for port, app in apps.items():
            sock = stack.enter_context(listen(HOST, port, f"another port in {home / ENDPOINTS_FILE}"))
            stack.enter_context(serve_in_thread(app, sock, lifespan="off"))
        yield chat
