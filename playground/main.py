"""Run the playground's three servers: the Slack stand-in, the chat page, and the sample shop with the tracker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playground.chat import PlaygroundSlack, create_chat_app
from playground.config import ENDPOINTS_FILE, HOST, load_endpoints
from playground.local_only import create_local_app
from playground.shop import Shop, shop_routes
from playground.slack.schema import Json
from playground.tracker import Tracker, tracker_routes
from shared.http_server import listen, serve_in_thread


@contextmanager
def serve_playground(home: Path, manifest: Json, request_url: str) -> Iterator[PlaygroundSlack]:
    endpoints = load_endpoints(home)
    chat = PlaygroundSlack(home, endpoints, manifest)
    shop = Shop(home)
    chat.request_url = request_url
    routes = [*shop_routes(shop, endpoints.shop_url, endpoints.shop_token), tracker_routes(Tracker(home), endpoints)]
    apps = {
        endpoints.shop_port: create_local_app(routes),
        endpoints.page_port: create_chat_app(chat, shop, endpoints.shop_url),
    }
    with ExitStack() as stack:
        stack.enter_context(chat.serving(endpoints.slack_port))
        for port, app in apps.items():
            sock = stack.enter_context(listen(HOST, port, f"another port in {home / ENDPOINTS_FILE}"))
            stack.enter_context(serve_in_thread(app, sock, lifespan="off"))
        yield chat
