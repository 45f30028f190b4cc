"""The HTTP client's deadline and size limit, whether a failed request counts as sent, and Retry-After parsing."""

import gzip
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from shared import http
from shared.http import DeadlineClient, DeadlineExceededError, NoResponseError, ResponseTooLargeError, parse_retry_after
from tests.support.servers import free_port


def get(url, seconds=30):
    return DeadlineClient("The site", seconds).request_once("GET", url)


def test_a_request_whose_connection_is_refused_counts_as_not_sent():
    with pytest.raises(NoResponseError, match="could not be reached") as raised:
        get(f"http://127.0.0.1:{free_port()}")
    assert not raised.value.sent


def test_a_request_whose_connection_is_dropped_counts_as_sent(site):
    with pytest.raises(NoResponseError, match="was incomplete") as raised:
        get(site.route("/drop", lambda handler: None))
    assert raised.value.sent


def test_the_deadline_ends_a_slow_response_and_nothing_is_sent_after_it(site):
    def drip(handler):
        handler.answer(200, {"Content-Length": 1000}, b"")
        while not site.closing.wait(0.05):
            handler.wfile.write(b"x")

    url = site.route("/slow", drip)
    with closing(DeadlineClient("The site", 0.5)) as client:
        with pytest.raises(DeadlineExceededError) as first:
            client.run(client.get(url))
        with pytest.raises(DeadlineExceededError) as second:
            client.run(client.get(url))
    assert first.value.sent
    assert not second.value.sent


def test_the_size_limit_applies_to_the_decompressed_body(site, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1000)
    headers = {"Content-Encoding": "gzip"}
    assert get(site.serve("/fits", gzip.compress(b"x" * 1000), headers=headers)).content == b"x" * 1000
    with pytest.raises(ResponseTooLargeError):
        get(site.serve("/large", gzip.compress(b"x" * 1001), headers=headers))


@pytest.mark.parametrize("date", ["soon", "Fri, 31 Dec 9999 23:59:59 -2300", f"1 Jan {'9' * 30} 00:00:00 GMT"])
def test_an_unusable_date_header_is_ignored(site, date):
    def respond(handler):
        handler.wfile.write(f"HTTP/1.0 200 OK\r\nDate: {date}\r\n\r\n".encode())

    client = DeadlineClient("The site", 30)
    assert client.request_once("GET", site.route("/date", respond)).status_code == 200
    assert client.server_time is None


def test_retry_after_gives_the_same_wait_as_seconds_and_in_every_date_format(monkeypatch):
    now = datetime(2027, 3, 22, 9, tzinfo=UTC)
    rng = random.Random(1)
    monkeypatch.setattr(http, "utcnow", lambda: now)
    for _ in range(500):
        seconds = rng.randint(-10_000, 200_000)
        limit = rng.choice([3600, 86_400])
        moment = now + timedelta(seconds=seconds)
        zone = timezone(timedelta(hours=rng.randint(-12, 12)))
        values = [
            f" {max(seconds, 0)} ",
            format_datetime(moment, usegmt=True),
            format_datetime(moment.astimezone(zone)),
            f"{moment:%A, %d-%b-%y %H:%M:%S} GMT",
            moment.ctime(),
        ]
        for value in values:
            assert parse_retry_after(value, limit) == min(max(seconds, 0), limit), value


@pytest.mark.parametrize("value", [None, "", "soon", "-1", "inf", "nan", "1e9", "1.2.3", "²"])
def test_an_invalid_retry_after_is_none(value):
    assert parse_retry_after(value, 3600) is None


def test_a_damaged_retry_after_never_raises_or_exceeds_the_limit():
    rng = random.Random(2)
    pieces = ["", " ", "-", "+", ".", ",", ":", "0", "99", "9" * 30, "9" * 5000, "inf", "nan", "²", "\0", "Dec", "GMT"]
    for _ in range(5000):
        characters = list(rng.choice(["120", "1.5", "Fri, 31 Dec 9999 23:59:59 -0100", "Sun Nov  6 08:49:37 1994"]))
        for _ in range(rng.randint(1, 4)):
            characters[rng.randrange(len(characters))] = rng.choice(pieces)
        seconds = parse_retry_after("".join(characters), 3600)
        assert seconds is None or 0 <= seconds <= 3600
