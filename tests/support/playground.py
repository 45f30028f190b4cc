"""Run the playground on free ports, in this process or under a real `watchgate up`, and open a browser."""

import json
import subprocess
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect, sync_playwright

from bot.slack.manifest import build_manifest
from playground.config import ENDPOINTS_FILE, allocate_endpoints
from playground.main import serve_playground
from tests.support.servers import free_port, require_program
from tests.support.system import WATCHGATE, clean_environment

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
http = httpx.Client(trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0))


def write_free_ports(home):
    ports = {name: free_port() for name in ("page_port", "shop_port", "slack_port")}
    home.mkdir(parents=True, exist_ok=True)
    (home / ENDPOINTS_FILE).write_text(json.dumps(ports))
    return ports


@contextmanager
def standalone_playground(home, app_url=None):
    """Serve the playground in this process. Commands go to `app_url`, or fail if there is none."""
    if not (home / ENDPOINTS_FILE).exists():
        write_free_ports(home)
    endpoints = allocate_endpoints(home, set())
    with serve_playground(home, build_manifest(None), app_url or f"{endpoints.shop_url}/no-app") as chat:
        yield chat, endpoints


class PlaygroundProcess:
    def __init__(self, home, **variables):
        self.home = home
        self.ports = write_free_ports(home / "playground")
        defaults = {"WATCHGATE_HOME": home, "WATCHGATE_PORT": free_port(), "WATCHGATE_GATE_PORT": free_port()}
        self.env = clean_environment() | {name: str(value) for name, value in (defaults | variables).items()}

    @contextmanager
    def running(self):
        with (self.home / "log").open("a") as log:
            process = subprocess.Popen([WATCHGATE, "up"], env=self.env, stdout=subprocess.PIPE, stderr=log, text=True)
        try:
            greeting = process.stdout.readline()
            assert greeting.endswith(f" http://127.0.0.1:{self.ports['page_port']}\n"), self.log()
            admin = process.stdout.readline()
            assert f"http://127.0.0.1:{self.env['WATCHGATE_PORT']}/admin" in admin
            assert str(self.home / "playground/admin.token") in admin
            yield greeting.split()[-1]
        finally:
            process.terminate()
            process.communicate(timeout=60)
            print(self.log())
        assert "Traceback" not in self.log()

    def log(self):
        return (self.home / "log").read_text()


@contextmanager
def chromium():
    executable = require_program("chromium")
    expect.set_options(timeout=20_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser
