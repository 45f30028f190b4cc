"""What the sample shop and the sample tracker share: their templates, forms and tokens."""

import hmac
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

from starlette.requests import Request

PACKAGE_DIR = Path(__file__).parent


def render_template(name: str, **markup: str) -> str:
    return Template((PACKAGE_DIR / "templates" / name).read_text("utf-8")).substitute(markup)


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def has_token(request: Request, token: str) -> bool:
    return hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode())
