"""The origin server of the benchmarks: nginx on loopback addresses, serving generated pages.

Each page has 50 KB, about half of which is visible text. One paragraph changes from one edition to the next.
"""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import trustme

from tests.support.servers import free_port, is_listening
from tests.support.waiting import eventually

PAGE_COUNT = 1000
_PAGE_BYTES = 50_000

_WORDS = """
    about account after again balance before between branch change city company could customer delivery design during
    early energy every family figure garden group harbour history island journey kitchen language letter market measure
    morning nature number office order people picture place plan question reason report river school season service
    should station story street summer system table the and of to in for with team theory travel value water weather
"""
_VOCABULARY = _WORDS.split()


_NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log; worker_rlimit_nofile 8192;
events {{ worker_connections 4096; }}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format statuses $status; access_log access.log statuses;
    default_type text/html; charset utf-8; sendfile on; keepalive_requests 1000000;
    server {{
        {directives}
        root pages;
        location / {{ if (-f $document_root/$server_addr.hangs) {{ proxy_pass http://127.0.0.1:{silent}; }} }}
        location /whose {{ default_type text/plain; return 200 "Read with [$http_authorization]"; }}
    }}
}}
"""
_NO_VALIDATORS = 'etag off; if_modified_since off; add_header Last-Modified "";'
_TLS = "ssl_protocols TLSv1.3; ssl_certificate $server_addr.pem; ssl_certificate_key $server_addr.pem;"


def find_nginx() -> str:
    if not (path := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        sys.exit("nginx is not installed. On Debian: apt-get install nginx-light")
    return path


@dataclass
class Origin:
    folder: Path
    addresses: list[str]
    port: int
    scheme: str
    edition: int = 0
    tls_env: dict[str, str] = field(default_factory=dict)  # variables that make a client trust the certificates

    def urls(self, count: int = PAGE_COUNT) -> list[str]:
        hosts = self.addresses
        return [f"{self.scheme}://{hosts[number % len(hosts)]}:{self.port}/{number}.html" for number in range(count)]

    def change_pages(self, numbers: Iterable[int] = range(PAGE_COUNT)) -> None:
        self.edition += 1
        for number in numbers:
            temporary = self.folder / "temporary"
            temporary.write_bytes(_render_page(number, self.edition))
            os.utime(temporary, (1_700_000_000 + self.edition,) * 2)  # nginx's ETag counts whole seconds
            temporary.replace(self.folder / "pages" / f"{number}.html")

    def hang(self, addresses: list[str]) -> None:
        """Make these addresses accept requests and never respond."""
        for address in addresses:
            (self.folder / "pages" / f"{address}.hangs").touch()

    def response_count(self) -> int:
        return (self.folder / "access.log").stat().st_size // len("200\n")


@contextmanager
def serve_origin(hosts: int = 1, etags: bool = True, tls: bool = False, keep_alive: bool = True) -> Iterator[Origin]:
    addresses = [f"127.0.{number // 250}.{number % 250 + 1}" for number in range(hosts)]
    with TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0), backlog=1024) as silent:
        origin = Origin(Path(name), addresses, free_port(), "https" if tls else "http")
        (origin.folder / "pages").mkdir()
        origin.change_pages()
        ssl_option = " ssl" if tls else ""
        directives = [f"listen {address}:{origin.port}{ssl_option};" for address in addresses]
        if not etags:
            directives.append(_NO_VALIDATORS)
        if not keep_alive:
            directives.append("keepalive_timeout 0;")
        if tls:
            directives.append(_TLS)
            _issue_certificates(origin)
        config = origin.folder / "nginx.conf"
        config.write_text(_NGINX_CONFIG.format(directives="\n".join(directives), silent=silent.getsockname()[1]))
        with subprocess.Popen([find_nginx(), "-p", name, "-e", "stderr", "-c", config]) as nginx:
            try:
                eventually(lambda: is_listening(origin.port))
                yield origin
            finally:
                nginx.terminate()


def _issue_certificates(origin: Origin) -> None:
    authority = trustme.CA()
    file = origin.folder / "authority.pem"
    authority.cert_pem.write_to_path(file)
    origin.tls_env = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(file))
    for address in origin.addresses:
        authority.issue_cert(address).private_key_and_cert_chain_pem.write_to_path(origin.folder / f"{address}.pem")


def _render_page(number: int, edition: int) -> bytes:
    news = f"<p>Edition {edition}: {_random_words(random.Random(f'{number} {edition}'), 20)}.</p>"
    return _page_template(number).replace("<!--news-->", news).encode()


@cache
def _page_template(number: int) -> str:
    rng = random.Random(number)
    title = _random_words(rng, 4).title()
    state = json.dumps({f"key{index}": _random_words(rng, 6) for index in range(80)})
    styles = "".join(f".c{index}{{margin:{index}px;color:#{index:03}}}" for index in range(120))
    menu = "".join(f'<li class="menu-item"><a href="/{word}/">{word}</a></li>' for word in _VOCABULARY[:30])
    start = (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>{styles}</style>'
        f"<script>window.state={state}</script></head>\n<body><header><nav><ul>{menu}</ul></nav></header>\n"
        f"<main><h1>{title}</h1>\n"
    )
    articles = []
    size = len(start)
    while size < _PAGE_BYTES - 500:
        articles.append(_random_article(rng, len(articles)))
        size += len(articles[-1])
    articles.insert(len(articles) // 2, "<!--news-->\n")
    return f"{start}{''.join(articles)}</main><footer><p>© The Example Company</p></footer></body></html>\n"


def _random_article(rng: random.Random, index: int) -> str:
    title = _random_words(rng, 5).title()
    opening = _random_words(rng, 30).capitalize()
    return (
        f'<article class="card c{index}" data-id="{index}">\n<h2 class="card-title">{title}</h2>\n'
        f"<p>{opening}, <em>{_random_words(rng, 2)}</em> {_random_words(rng, 10)}.</p>\n"
        f"<p>{_random_words(rng, 25).capitalize()}.</p>\n"
        f'<div class="card-footer"><a class="more" href="/articles/{index}">{_random_words(rng, 3)}</a></div>'
        "</article>\n"
    )


def _random_words(rng: random.Random, count: int) -> str:
    return " ".join(rng.choices(_VOCABULARY, k=count))
