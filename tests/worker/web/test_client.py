"""The guarded client. Other addresses are only classified; every request goes to a server that the test starts."""

import gzip
import time
from contextlib import closing
from ipaddress import ip_network

import pytest

from shared.reading.errors import SourceError
from shared.settings import Settings
from tests.support.servers import free_port
from tests.support.site import Site
from worker.web.client import MAX_BODY_BYTES, FetchRequest, WebClient
from worker.web.guard import AddressGuard, AddressRefusedError

LOOPBACK = (ip_network("127.0.0.1/32"),)


def get(url, guard=None, deadline=30, **request):
    with closing(WebClient(guard or AddressGuard(LOOPBACK), deadline)) as web:
        return web.get(FetchRequest(url, **request)).result()


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1 "
    "255.255.255.255 168.63.129.16 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 "
    "64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001:0:a00:1::".split(),
)
def test_an_address_that_is_not_public_is_refused(address):
    with pytest.raises(AddressRefusedError, match="WATCHGATE_ALLOW_NETWORKS"):
        AddressGuard().check(address, 80)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"])
def test_a_public_address_passes(address):
    assert AddressGuard().check(address, 443) is None


def test_watchgates_own_ports_are_refused_in_an_allowed_range():
    urls = {"database_url": "postgresql://db/main", "redis_url": "redis://cache:7000"}
    guard = AddressGuard.from_settings(Settings(allow_networks="10.0.0.0/8, 127.0.0.0/8", refuse_ports="9000", **urls))
    assert guard.check("10.0.0.5", 80) is None
    for port in (8420, 8421, 5432, 7000, 9000):
        with pytest.raises(AddressRefusedError, match="Watchgate's own"):
            guard.check("127.0.0.2", port)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_loopback_is_not_even_connected_to_by_default(site, host):
    with pytest.raises(SourceError, match="private address"):
        get(f"http://{host}:{site.server_port}/", AddressGuard())
    assert site.requests == []


def test_the_guard_applies_at_every_redirect(site):
    with Site() as inner:
        site.serve("/second", status=302, headers={"Location": inner.serve("/secret", "secret")})
        first = site.serve("/first", status=301, headers={"Location": "/second"})
        assert get(first).body == b"secret"
        with pytest.raises(SourceError, match="Watchgate's own"):
            get(first, AddressGuard(LOOPBACK, frozenset({inner.server_port})))
        assert len(inner.requests) == 1


@pytest.mark.parametrize(("location", "cause"), [("file:///etc/hostname", "not http"), ("/loop", "more than 10 times")])
def test_a_bad_redirect_is_a_failure(site, location, cause):
    with pytest.raises(SourceError, match=cause):
        get(site.serve("/loop", status=302, headers={"Location": location}))


def test_validators_are_sent_back(site):
    get(site.serve("/", "x"), etag='"1"', last_modified="Mon, 22 Mar 2027 09:00:00 GMT")
    headers = site.requests[0].headers
    assert headers["If-None-Match"] == '"1"'
    assert headers["If-Modified-Since"] == "Mon, 22 Mar 2027 09:00:00 GMT"


def test_the_size_limit_counts_bytes_after_decompression(site):
    def zipped(size):
        return site.serve("/", gzip.compress(b" " * size), headers={"Content-Encoding": "gzip"})

    assert len(get(zipped(MAX_BODY_BYTES)).body) == MAX_BODY_BYTES
    with pytest.raises(SourceError, match="10 MB"):
        get(zipped(MAX_BODY_BYTES + 1))


def test_the_deadline_covers_the_whole_response(site):
    def drip(handler):
        handler.answer(200, {"Content-Length": 1000}, b"")
        for _ in range(1000):
            handler.wfile.write(b"x")
            site.closing.wait(0.05)

    with pytest.raises(SourceError, match=r"within 0\.5 seconds"):
        get(site.route("/", drip), deadline=0.5)


@pytest.mark.slow
def test_a_backlog_in_the_worker_is_not_blamed_on_a_healthy_server(site, monkeypatch):
    class SlowGuard(AddressGuard):
        """Opening all the connections takes twice the deadline, as a thousand TLS handshakes would."""

        def open_socket(self, address_info):
            time.sleep(0.02)
            return super().open_socket(address_info)

    monkeypatch.setattr("worker.web.client.MAX_REQUESTS_PER_HOST", 400)
    url = site.serve("/", "fine", headers={"Connection": "close"})
    with closing(WebClient(SlowGuard(LOOPBACK), deadline=4)) as web:
        futures = [web.get(FetchRequest(url)) for _ in range(400)]
        assert {future.result().body for future in futures} == {b"fine"}


def test_a_truncated_response_is_a_failure_not_a_shorter_page(site):
    with pytest.raises(SourceError, match="incomplete or malformed"):
        get(site.serve("/", "half", headers={"Content-Length": 1000}))


def test_a_closed_port_and_plain_http_behind_https_give_different_errors(site):
    with pytest.raises(SourceError, match="refused the connection"):
        get(f"http://127.0.0.1:{free_port()}/")
    with pytest.raises(SourceError, match="only http://"):
        get(site.url("/").replace("http", "https"), deadline=5)


def test_a_redirect_to_a_host_that_is_not_listed_is_reported_and_not_followed(site):
    elsewhere = f"http://127.0.0.2:{site.server_port}/secret"
    document = get(site.serve("/", status=302, headers={"Location": elsewhere}), hosts=("127.0.0.1",))
    assert document.url == elsewhere
    assert document.status == 302
    assert len(site.requests) == 1
