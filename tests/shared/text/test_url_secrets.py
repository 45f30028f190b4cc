import random
import string
from unittest.mock import Mock
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.grammar.writer import format_redacted_sentence
from shared.text import url_secrets
from shared.text.url_secrets import UrlMasks, is_masked, mask_secrets_of, mask_url, restore_secrets
from shared.watches import Spec

HEX = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
COMMIT = HEX + "0a1b2c3d"
UUID = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c"
RANDOM = "q7ZxK2mPv9LwT4nRb8YcJ3hD"
QUICK = settings(max_examples=200, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://api.example/rates?base=EUR&api_key={}&pretty=1", "hunter2"),
        ("https://api.example/rates?apiKey={}", "abc"),
        ("https://api.example/rates?API-KEY={}", "abc"),
        ("https://api.example/rates?key={}", "letmein"),
        ("https://api.example/rates?auth%5Btoken%5D={}", "letmein"),
        ("https://api.example/rates?user=ann&password={}", "p%40ss+word"),
        ("https://api.example/rates?client_secret={}", "x"),
        ("https://api.example/weather?q=Oslo&appid={}", HEX),
        ("https://api.example/run?code={}", "Ab3dEf6hIj9l=="),
        ("https://api.example/rates?whatever={}", RANDOM),
        ("https://api.example/rates?{}", RANDOM),
        ("https://api.example/rates?id={}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc"),
        ("https://app.example/#access_token={}&state=1", "abc"),
        ("https://app.example/#/board?token={}", "abc"),
        ("https://files.example/a.csv?X-Amz-Expires=60&X-Amz-Signature={}", "00ff"),
        ("https://files.example/a.csv?sv=2024-01-01&sig={}", "ab%2Fcd%3D"),
        ("https://git.example/team/app/-/issues.atom?feed_token={}", "glft-abc"),
        ("https://reader.example/?url={}", quote("https://a.example/feed?token=abc", safe="")),
        ("https://{}@shop.example/item", "ann:hunter2"),
        ("https://shop.example/item;jsessionid={}?page=2", "A1B2"),
        ("https://hooks.example/services/T024BE7LD/B024BE7LH/{}", RANDOM),
        ("https://calendar.example/ical/ann/{}/basic.ics", f"private-{HEX}"),
        ("https://pod.example/feeds/{}.xml", UUID),
        ("https://pod.example/{}/all.xml", HEX),
        ("https://pod.example/token/{}/all", "abcd1234"),
        ("https://rates.example/v6/{}/latest/USD", HEX[:24]),
        ("https://files.example/a.csv?rlkey={}&dl=1", "q7zxk2mpv9lwt4n"),
        ("https://tracker.example/rss?passkey={}", "abc"),
        ("https://api.example/weather?APPID={}", "abc123def"),
        ("https://api.example/rates?t={}", HEX[:20]),
        ("https://api.example/api_key/{}/rates", "hunter2"),
        ("https://api.example/token/{}/rates", "s3cr3t-t0ken"),
        ("https://chat.example/{}/getUpdates", "bot123456:AAF-abcdefgh"),
    ],
)
def test_a_secret_is_masked_and_the_rest_is_unchanged(template, secret):
    assert mask_url(template.format(secret)) == template.format("…")


@pytest.mark.parametrize(
    "url",
    [
        "https://shop.example/dp/B0CHX1W1XY?th=1&psc=1",
        f"https://shop.example/products/{UUID}",
        f"https://shop.example/api/v2/products/{UUID}?variant=44012345678901234",
        "https://shop.example/Apple-iPhone-15-Pro-Max-256GB-A2849-MU773ZD-A",
        "https://shop.example/list?sort_key=price&keyword=monkey&author=ann&code=SUMMER26&passengers=2",
        f"https://github.com/team/app/commit/{COMMIT}",
        f"https://raw.githubusercontent.com/team/app/{COMMIT}/README.md",
        f"https://code.example/app/log/?id={COMMIT}",
        f"https://www.notion.so/team/Roadmap-{HEX}?v={HEX}",
        f"https://www.notion.so/{HEX}",
        f"https://jobs.example/acme/{UUID}",
        "https://blog.example/how-we-rotate-api-keys-1a2b3c4d5e6f",
        "https://search.example/?q=api+key+rotation&hl=en",
        "https://search.example/?q=%E6%9D%B1%E4%BA%AC%E3%81%AE%E5%A4%A9%E6%B0%97%E4%BA%88%E5%A0%B1",
        "https://video.example/feeds/videos.xml?channel_id=UCq7ZxK2mPv9LwT4nRb8YcJ3",
        "https://social.example/ann/status/1790123456789012345",
        "https://docs.example/AnnualReport2026FinalVersion.pdf",
        "https://docs.example/api/AbstractSingletonProxyFactoryBean.html#getObjectTypeForInstance",
        "https://docs.example/auth/oauth2-getting-started",
        "https://docs.example/api-key/getting-started?hotkey=f1&appid=730",
        "https://travel.example/turkey/istanbul2026",
        "https://de.example/wiki/Donaudampfschifffahrtsgesellschaft",
        "github:team/app#12",
        "mail:support/key=value",
    ],
)
def test_an_ordinary_url_is_not_masked(url):
    assert mask_url(url) == url


@pytest.mark.parametrize(
    "alphabet",
    [
        string.ascii_letters + string.digits,
        string.ascii_letters + string.digits + "-_",
        string.ascii_lowercase + string.digits,
        "0123456789abcdef",
    ],
)
def test_nearly_all_random_path_segments_are_masked(alphabet):
    rng = random.Random(1)
    tokens = ["".join(rng.choices(alphabet, k=32)) for _ in range(500)]
    missed = [token for token in tokens if token in mask_url(f"https://a.example/u/{token}/all")]
    assert len(missed) <= 5


def test_a_watch_is_shown_without_its_key():
    spec = Spec(source="https://api.example/rates?base=EUR&api_key=hunter2")
    assert spec.title == "api.example/rates?base=EUR&api_key=…"
    assert spec.link == spec.masked_source == "https://api.example/rates?base=EUR&api_key=…"


def test_a_name_that_repeats_the_url_is_shown_without_its_key():
    url = "https://api.example/rates?api_key=hunter2"
    assert Spec(source=url, name=url).title == "https://api.example/rates?api_key=…"


def test_a_name_is_shown_without_a_key_that_was_cut_or_has_been_replaced():
    url = f"https://api.example/rates?api_key={RANDOM}"
    assert Spec(source=url, name=f"Rates, {RANDOM[:15]}…").title == "Rates, …"
    assert RANDOM not in format_redacted_sentence(Spec(source="https://api.example/rates?api_key=new", name=url))


def test_a_secret_is_hidden_where_an_excerpt_cuts_it():
    url = f"https://a.example/?key={RANDOM}"
    assert mask_secrets_of(f"…{RANDOM[5:]} costs 9, see {RANDOM[:-3]}", url) == "… costs 9, see …"


def test_a_key_of_digits_is_not_hidden_inside_a_number_or_as_a_json_number():
    url = "https://a.example/?key=12345678"
    assert mask_secrets_of('key 12345678, 912345678, {"n":12345678}', url) == 'key …, 912345678, {"n":12345678}'


def test_a_secret_is_hidden_in_other_text_however_it_is_encoded():
    url = "https://a.example/feed?token=ab%2Fcd%2Bef99"
    assert mask_secrets_of("bad ab/cd+ef99, see /x?t=ab%2Fcd%2Bef99", url) == "bad …, see /x?t=…"


def test_a_short_secret_is_hidden_only_after_its_name():
    assert mask_secrets_of("12 left at /x?key=12&n=12", "https://a.example/?key=12") == "12 left at /x?key=…&n=12"


def test_an_edited_masked_url_gets_its_key_back_only_for_the_same_server_and_path():
    original = "https://a.example/rates?base=EUR&key=abc"
    assert restore_secrets("https://a.example/rates?key=%E2%80%A6&base=USD", original).endswith("?key=abc&base=USD")
    assert is_masked(restore_secrets("https://b.example/rates?base=EUR&key=…", original))
    assert is_masked(restore_secrets("https://a.example/admin?key=…", original))


PIECES = [*"/?#&;=@.%:…", "key", "token=", "a", "1", "id", "feed", HEX, UUID, RANDOM, "https://", "%3D", ".xml"]
URLS = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda pieces: "https://a.example/" + "".join(pieces))


@QUICK
@given(URLS)
def test_a_masked_url_keeps_its_host_and_can_be_restored(url):
    masked = mask_url(url)
    assert masked.startswith("https://a.example/")
    assert len(masked) <= len(url)
    assert restore_secrets(masked, url) == url


@QUICK
@given(URLS, st.text(string.ascii_letters + string.digits + "-_.~%", min_size=1, max_size=20))
def test_a_named_key_is_masked_whatever_surrounds_it(url, key):
    secret = f"Zq{key}"
    full_url = f"{url}{'&' if '?' in url else '?'}api_key={secret}"
    assert secret not in mask_url(full_url)
    assert secret not in mask_secrets_of(f"Could not reach {full_url} today", full_url)


@pytest.mark.parametrize("template", ["https://a.example/?{}_token=hunter2", "https://a.example/{}_token/hunter2x"])
def test_only_the_end_of_a_very_long_name_is_matched(monkeypatch, template):
    """An email can contain such a link, and matching all of it would stall the process."""
    pattern = Mock(wraps=url_secrets._SECRET_NAME)
    monkeypatch.setattr(url_secrets, "_SECRET_NAME", pattern)
    assert "hunter2" not in mask_url(template.format("a-1" * 2000))
    assert max(len(call.args[0]) for call in pattern.fullmatch.call_args_list) <= 2 * url_secrets.MAX_NAME_LENGTH


def test_a_url_with_thousands_of_secrets_is_fully_masked_with_a_bounded_search():
    url = "https://a.example/?" + "&".join(f"key=k{number}" for number in range(6000))
    assert UrlMasks(url).hide(f"See {url} now") == f"See https://a.example/?{'&'.join(['key=…'] * 6000)} now"
    assert url_secrets._secrets_pattern(url).pattern.count("key=") == url_secrets.MAX_SECRETS_SEARCHED
