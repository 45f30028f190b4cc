"""`in browser`, in real Chromium. 127.0.0.1 is allowed; the forbidden servers are started here, on 127.0.0.2."""

import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import wait
from contextlib import closing, suppress
from ipaddress import ip_network
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from shared.reading.errors import SourceError
from tests.support.checker import CheckHarness
from tests.support.servers import free_port, require_program
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.waiting import eventually
from worker.web.browser import BrowserClient
from worker.web.client import MAX_BODY_BYTES, FetchRequest, SourceUnreachableError
from worker.web.guard import AddressGuard

pytestmark = pytest.mark.slow

GUARD = AddressGuard((ip_network("127.0.0.1/32"),))
HTML = {"Content-Type": "text/html"}


@pytest.fixture(autouse=True)
def loopback_dns(monkeypatch):
    """Keep DNS lookups on this machine, and fail the test if Chromium looks up a name on its own."""
    require_program("chromium")
    resolve = socket.getaddrinfo
    unknown_hosts = []

    def getaddrinfo(host, *rest, **options):
        host = {"inner.test": "127.0.0.2"}.get(host, host)
        if host in ("127.0.0.1", "127.0.0.2"):
            return resolve(host, *rest, **options)
        unknown_hosts.append(host)
        raise socket.gaierror(socket.EAI_NONAME, host)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield
    assert set(unknown_hosts) <= {"unknown.test"}


@pytest.fixture(scope="module")
def browser():
    with closing(BrowserClient(GUARD)) as browser:
        yield browser


class ForbiddenServer:
    """A server that never responds. Connections and packets wait in the kernel, where `reached` finds them."""

    def __init__(self, tcp, udp):
        self.tcp = tcp
        self.udp = udp
        self.port = tcp.getsockname()[1]
        self.host = f"127.0.0.2:{self.port}"
        udp.bind(tcp.getsockname())

    def reached(self):
        self.tcp.setblocking(False)
        with suppress(BlockingIOError):
            self.tcp.accept()[0].close()
            return True
        with suppress(BlockingIOError):
            return bool(self.udp.recv(1, socket.MSG_DONTWAIT))
        return False


@pytest.fixture
def forbidden():
    with socket.create_server(("127.0.0.2", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        yield ForbiddenServer(tcp, udp)


def read(browser, url, **request):
    return browser.get(FetchRequest(url, **request)).result()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_the_page_is_read_after_its_scripts_have_run(browser, site):
    def slow_price(handler):
        site.closing.wait(0.7)
        handler.answer(200, {}, "12 €".encode())

    site.route("/price", slow_price)
    page = """<meta charset="windows-1252"><form><input name=email><input name=city><input name=name></form>
        <x-card>Größe</x-card><p></p><script>
        alert("hello");
        document.querySelector("x-card").attachShadow({mode: "open"}).innerHTML = "<b><slot></slot> M</b>";
        setTimeout(async () => document.querySelector("p").append(await (await fetch("/price")).text()), 700);
        </script>"""
    final = site.serve("/page", page.encode("cp1252"), headers=HTML | {"ETag": '"shell"'})
    site.serve("/hop", "<script>location.replace('/moved')</script>")
    site.serve("/moved", "<meta http-equiv=Refresh content='1; url=/page'>We have moved")
    document = read(browser, site.serve("/", status=302, headers={"Location": "/hop"}), etag='"shell"')
    assert "<x-card><b><slot>Größe</slot> M</b></x-card><p>12 €</p>" in document.body.decode()
    assert document.url == final
    assert document.status == 200
    assert document.headers.get("etag") is None
    assert document.headers["content-type"] == "text/html; charset=utf-8"


def test_the_browser_waits_for_the_selector(browser, site):
    url = site.serve("/", "Hi<b></b><script>setInterval(() => document.querySelector('b').append('x'), 1200)</script>")
    for future in [browser.get(FetchRequest(url, wait_for=selector)) for selector in ("b", "//b")]:
        assert b"<b>x" in future.result().body


def test_an_error_status_is_returned_as_a_document(browser, site):
    busy = browser.get(
        FetchRequest(site.serve("/busy", "<p>Later</p>", 503, HTML | {"Retry-After": "120"}), wait_for="b")
    )
    bare = {status: site.serve(f"/{status}", "", status, {"WWW-Authenticate": "Basic"}) for status in (204, 401, 404)}
    assert {status: read(browser, url).status for status, url in bare.items()} == {204: 204, 401: 401, 404: 404}
    assert busy.result().status == 503
    assert busy.result().retry_after == 120


def test_a_url_that_yields_no_page_fails_with_the_cause(browser, site):
    big = f"<p>x</p><script>document.body.append(new Comment('x'.repeat({MAX_BODY_BYTES})))</script>"
    causes = {
        f"http://127.0.0.1:{free_port()}/": "refused the connection",
        "http://unknown.test/": "unknown.test was not found",
        "file:///etc/hostname": "not http",
        site.serve("/local", status=302, headers={"Location": "file:///etc/hostname"}): "refuses to open",
        site.serve("/half", "<p>half", headers=HTML | {"Content-Length": 1000}): "incomplete or malformed",
        site.serve("/zip", b"PK\3\4", headers={"Content-Type": "application/zip"}): "a file, not a page",
        site.serve("/json", "{}", headers={"Content-Type": "application/json"}): "a file, not a page",
        site.serve("/big", big): "10 MB",
    }
    for url, future in [(url, browser.get(FetchRequest(url))) for url in causes]:
        with pytest.raises(SourceError, match=causes[url]):
            future.result()


def test_no_way_of_navigating_reaches_a_forbidden_address(browser, site, forbidden):
    urls = [
        f"http://{forbidden.host}/",
        f"https://inner.test:{forbidden.port}/",
        site.serve("/redirect", status=302, headers={"Location": f"http://{forbidden.host}/"}),
        site.serve("/script", f"Wait<script>location = 'http://{forbidden.host}/'</script>"),
    ]
    for future in [browser.get(FetchRequest(url)) for url in urls]:
        with pytest.raises(SourceError, match=r"127\.0\.0\.2 is a private address"):
            future.result()
    assert not forbidden.reached()


def test_nothing_in_a_page_reaches_a_forbidden_address(browser, site, forbidden, tmp_path):
    (tmp_path / "local.js").write_text("document.body.append('local' + ' file')")
    site.serve("/worker.js", f"fetch('http://{forbidden.host}/')", headers={"Content-Type": "text/javascript"})
    page = """<link rel=preconnect href="http://HOST"><link rel=stylesheet href="http://HOST/"><p>Shop</p>
        <link rel=dns-prefetch href="http://prefetched.test"><img src="http://HOST/"><iframe src="http://HOST/"></iframe>
        <script src="file://FOLDER/local.js"></script><script>
        const tries = [
          () => fetch("http://HOST/"), () => new WebSocket("ws://HOST/"), () => new EventSource("http://HOST/"),
          () => navigator.sendBeacon("http://HOST/"), () => open("http://HOST/"), () => new Worker("/worker.js"),
          () => navigator.serviceWorker.register("/worker.js"),
          () => new WebTransport("https://HOST/").ready,
          () => { const peer = new RTCPeerConnection({iceServers: [{urls: "stun:HOST"}]});
                  peer.createDataChannel(""); return peer.setLocalDescription(); },
        ];
        for (const attempt of tries) Promise.resolve().then(attempt).catch(() => {});
        document.body.append("tried " + tries.length);</script>"""
    url = site.serve("/", page.replace("HOST", forbidden.host).replace("FOLDER", str(tmp_path)))
    body = read(browser, url).body
    assert b"tried 9" in body
    assert b"local file" not in body
    assert not forbidden.reached()
    assert "/worker.js" in [request.path for request in site.requests]


def test_credentials_go_to_their_origin_only_and_nothing_is_kept(browser, site):
    credentials = (("Authorization", "Bearer secret"), ("Cookie", "session=secret"))
    with Site() as other:
        site.serve("/out", status=302, headers={"Location": other.serve("/target", "x")})
        frame = other.serve("/frame", f"<img src='{site.url('/from-frame')}'>")
        page = f"Hi<iframe src='{frame}'></iframe><script>fetch('/api'); fetch('/out', {{mode: 'no-cors'}})</script>"
        site.serve("/page", page, headers=HTML | {"Set-Cookie": "own=1"})
        away = other.serve("/away", f"Elsewhere<img src='{site.url('/from-away')}'>")
        starts = [
            site.serve(f"/{number}", status=302, headers={"Location": target})
            for number, target in enumerate(("/page", away))
        ]
        for future in [browser.get(FetchRequest(url, credentials=credentials)) for url in starts]:
            future.result()
        read(browser, site.serve("/next", "Public"))
    credentials_by_path = {
        request.path: (request.headers["Authorization"], request.headers["Cookie"]) for request in site.requests
    }
    assert credentials_by_path["/page"] == ("Bearer secret", "session=secret")
    assert credentials_by_path["/api"] == ("Bearer secret", "own=1; session=secret")
    assert "secret" not in f"{credentials_by_path['/from-frame']} {credentials_by_path['/from-away']}"
    assert credentials_by_path["/next"] == (None, None)
    assert {"/target", "/frame", "/away"} <= {request.path for request in other.requests}
    assert not any("secret" in str(request.headers) for request in other.requests)


def test_at_most_two_pages_are_open(browser, site):
    release = threading.Event()

    def wait_for_release(handler):
        release.wait(30)
        handler.answer(204, {}, b"")

    url = site.route("/", wait_for_release)
    futures = [browser.get(FetchRequest(url)) for _ in range(3)]
    eventually(lambda: len(site.requests) == 2)
    assert not wait(futures, 0.7).done
    assert len(site.requests) == 2
    release.set()
    assert [future.result().status for future in futures] == [204] * 3


@pytest.fixture
def wrap_chromium(monkeypatch):
    """Run a shell command before Chromium starts, from a folder that the user "nobody" can use too."""

    def wrap(command):
        (folder / "chromium").write_text(f'#!/bin/sh\n{command}\nexec {require_program("chromium")} "$@"')
        (folder / "chromium").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=":")
        return folder

    with TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        yield wrap


def test_pages_are_rendered_in_the_sandbox_and_never_as_root(site, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path) if os.geteuid() == 0 else "/tmp")  # closed to other users
    others = set(psutil.Process().children())
    with closing(BrowserClient(GUARD)) as browser:
        browser.get(FetchRequest(site.hang("/hang")))
        eventually(lambda: site.requests)
        [driver] = set(psutil.Process().children()) - others
        [main] = driver.children()
        processes = {process: " ".join(process.cmdline()) for process in main.children(recursive=True)}
        renderers = [process for process, command in processes.items() if "--type=renderer" in command]
        assert renderers
        assert all(0 not in (*process.uids(), *process.gids()) for process in (main, *renderers))
        assert not any("--no-sandbox" in command for command in processes.values())
        network = Path("/proc/self/net/dev").stat().st_ino  # each network namespace has a file of its own
        assert all(Path(f"/proc/{process.pid}/net/dev").stat().st_ino != network for process in renderers)
        [profile] = re.findall(r"--user-data-dir=(\S+)", " ".join(main.cmdline()))
    assert not Path(profile).exists()


def test_a_system_without_a_sandbox_is_refused_unless_the_operator_turns_it_off(site, wrap_chromium, tmp_path):
    wrap_chromium('case "$*" in *--no-sandbox*) ;; *) echo "No usable sandbox!" >&2; exit 1 ;; esac')
    site.serve("/page", "<p>Hello</p>")
    with closing(CheckHarness(Storage().main_database(tmp_path / "default"), site)) as checker:
        assert "needs Chromium's sandbox" in checker.watch("in browser")[0].reason
    assert site.requests == []
    with closing(CheckHarness(Storage().main_database(tmp_path / "off"), site, browser={"sandbox": False})) as checker:
        assert checker.watch("in browser")[0].reading == "Hello"


def test_the_browser_survives_stuck_pages_and_a_crash_and_stops_when_idle(site, monkeypatch, tmp_path, wrap_chromium):
    # Chromium overwrites the environment that /proc shows, so a wrapper records it.
    environment = wrap_chromium('env > "${0%/*}/environment"') / "environment"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHOP_TOKEN", "secret")
    monkeypatch.setenv("PW_PORTAL", "secret")  # named like those that Playwright adds
    others = set(psutil.Process().children())

    def browser_processes():
        return [
            process for child in set(psutil.Process().children()) - others for process in child.children(recursive=True)
        ]

    with closing(BrowserClient(GUARD, deadline=3, idle=0.5)) as browser:
        assert browser_processes() == []
        stuck = browser.get(FetchRequest(site.serve("/stuck", "<script>for (;;);</script>")))
        with pytest.raises(SourceError, match=r"still showed|did not load"):
            read(browser, site.serve("/spinner", "<h1>Shop</h1><p>Loading…</p>"))
        with pytest.raises(SourceUnreachableError, match="within 3 seconds"):
            stuck.result()
        hanging = browser.get(FetchRequest(site.hang("/hang")))
        eventually(lambda: any(request.path == "/hang" for request in site.requests))
        assert "HOME=" in environment.read_text()
        assert "SHOP_TOKEN" not in environment.read_text()
        [driver] = set(psutil.Process().children()) - others
        assert driver.environ()["HOME"] == str(tmp_path)
        assert [name for name in driver.environ() if not re.fullmatch("PATH|HOME|TMPDIR|LANG|TZ|PW_.*", name)] == []
        assert "secret" not in driver.environ().values()
        browser_processes()[0].kill()
        with pytest.raises(SourceError, match="crashed"):
            hanging.result()
        assert b"Back" in read(browser, site.serve("/", "Back")).body
        processes = browser_processes()
        assert processes
        eventually(lambda: not any(map(is_running, processes)) and set(psutil.Process().children()) <= others)


def test_a_killed_worker_leaves_no_chromium_behind(site):
    script = f"""if True:
        from ipaddress import ip_network
        from worker.web.browser import BrowserClient, AddressGuard, FetchRequest
        BrowserClient(AddressGuard((ip_network("127.0.0.1/32"),))).get(FetchRequest("{site.hang("/")}")).result()"""
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        eventually(lambda: site.requests)
        processes = psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
    assert len(processes) > 2
    eventually(lambda: not any(map(is_running, processes)))


def test_a_missing_chromium_or_playwright_is_named_in_the_error(site, monkeypatch):
    with closing(BrowserClient(GUARD)) as browser:
        monkeypatch.setenv("PATH", "")
        with pytest.raises(SourceError, match="apt install chromium") as raised:
            read(browser, site.url("/"))
        assert raised.value.permanent
        monkeypatch.setitem(sys.modules, "playwright.async_api", None)
        with pytest.raises(SourceError, match=r"watchgate\[browser\]"):
            read(browser, site.url("/"))
