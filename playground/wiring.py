"""The playground's ports and secrets. `up` settles them, and the playground's process reads them."""

import socket
from pathlib import Path
from secrets import token_hex

from pydantic import BaseModel, Field

from playground import files
from shared.errors import UserError
from shared.logs import log
from shared.settings import Port

HOST = "127.0.0.1"
ENDPOINTS_FILE = "playground.json"


class Endpoints(BaseModel):
    page_port: Port = 8422
    shop_port: Port = 8423
    slack_port: Port = 8424
    bot_token: str = Field(default_factory=lambda: f"xoxb-{token_hex(16)}")
    poster_token: str = Field(default_factory=lambda: f"xoxb-{token_hex(16)}")
    signing_secret: str = Field(default_factory=lambda: token_hex(16))
    shop_token: str = Field(default_factory=lambda: token_hex(16))

    @property
    def page_url(self) -> str:
        return f"http://{HOST}:{self.page_port}"

    @property
    def shop_url(self) -> str:
        return f"http://{HOST}:{self.shop_port}"

    @property
    def api_url(self) -> str:
        return f"http://{HOST}:{self.slack_port}/api/"


def load_endpoints(home: Path) -> Endpoints:
    return files.load_model(home / ENDPOINTS_FILE, Endpoints)


def allocate_endpoints(home: Path, reserved: set[int]) -> Endpoints:
    """Ports are remembered, since watches and cards name them. One that is taken gives way to the next that is free."""
    wiring, remembered = load_endpoints(home), (home / ENDPOINTS_FILE).exists()
    ports = {name: getattr(wiring, name) for name in ("shop_port", "slack_port", "page_port")}
    for name, wanted in ports.items():
        ports[name] = _find_free_port(wanted, reserved | {port for other, port in ports.items() if other != name})
    if remembered and ports["shop_port"] != wiring.shop_port:
        log.exposure_warning(
            "the sample shop's port is taken, so it has moved; delete its watches and set them up again",
            old=wiring.shop_port,
            new=ports["shop_port"],
        )
    wiring = wiring.model_copy(update=ports)
    files.save_model(home / ENDPOINTS_FILE, wiring)
    return wiring


def _find_free_port(first: int, reserved: set[int]) -> int:
    for port in range(first, min(first + 100, 2**16)):
        if port not in reserved:
            try:
                socket.create_server((HOST, port)).close()
            except OSError:
                continue
            return port
    raise UserError(f"The playground found no free port on {HOST} from {first} on.")
