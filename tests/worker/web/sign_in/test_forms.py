"""Which form is chosen, and what a browser would send for it."""

import html
import random
from contextlib import suppress
from email import message_from_bytes
from urllib.parse import parse_qsl

import pytest

from shared.reading.errors import SourceError
from tests.support.portal import FIELDS
from worker.web.client import Document
from worker.web.sign_in.forms import read_form_page
from worker.web.sign_in.pages import choose_form

TYPED = {"user": "ann", "password": "secret"}
SENT = list(TYPED.items())


def read(markup, content_type="text/html"):
    body = markup if isinstance(markup, bytes) else markup.encode()
    return read_form_page(
        Document("https://portal.example/a/login?next=/", headers={"content-type": content_type}, body=body)
    )


def form_in(markup, **options):
    return choose_form(read(markup, **options), set(TYPED))


@pytest.mark.parametrize(
    ("controls", "extra"),
    [
        ("<INPUT TYPE=Hidden NAME=t VALUE='a&amp;b'><input type=hidden name=t>", [("t", "a&b"), ("t", "")]),
        ("<input type=checkbox name=a checked><input type=checkbox name=b value=1>", [("a", "on")]),
        ("<input type=radio name=r value=1><input type=radio name=r value=2 checked>", [("r", "2")]),
        ("<select name=s><option>a<option selected value=2>b</select>", [("s", "2")]),
        ("<select name=s><option> a </select><textarea name=n>hi</textarea>", [("s", "a"), ("n", "hi")]),
        ("<input name=x value=1 disabled><input value=2><!-- <input name=old> -->", []),
        ("<input name=honeypot style='display: none'>", [("honeypot", "")]),
        ("<button type=button name=eye></button><button name=go value=1 disabled>Go</button>", [("go", "1")]),
        ("<input type=submit name=cancel><input type=submit name=go value=Go><button name=b>", [("go", "Go")]),
        ("<input type=image name=go>", [("go.x", "0"), ("go.y", "0")]),
    ],
)
def test_the_other_fields_are_sent_as_a_browser_would(controls, extra):
    assert form_in(f"<form method=post>{FIELDS}{controls}</form>").entries(TYPED) == SENT + extra


@pytest.mark.parametrize(
    "markup",
    [
        f"<table><form method=post action=in><tr><td>{FIELDS}</td></tr></form></table>",
        f"<div><form method=post action=in></div><div>{FIELDS}</div></form>",
        "<input form=f name=user><input form=f type=password name=password><form id=f method=post action=in></form>",
        f"<form>{FIELDS}<button formmethod=post formaction=in></button></form>",
        f"<form action=search><input name=user></form><form method=post action=in>{FIELDS}</form>",
        f"<form method=post action=new>{FIELDS}<input name=company></form><form method=post action=in>{FIELDS}</form>",
        f"<form method=post action=x>{FIELDS}<button>Register</button></form><form method=post action=in>{FIELDS}",
        f"<form method=post action=in>{FIELDS}</form><form method=post>{FIELDS}<input type=password name=again></form>",
        f"<form name=reg>{FIELDS}</form><form class=sign-in method=post action=in>{FIELDS}<input type=tel></form>",
        f"<noscript><form method=post action=in>{FIELDS}</form></noscript>",
        f"<form method=post action=in>{FIELDS}<button>Go</button></form><input name=q>",
    ],
)
def test_the_sign_in_form_is_found(markup):
    form = form_in(markup)
    assert form.action == "in"
    assert form.method == "POST"
    assert form.entries(TYPED) == SENT


def test_in_a_form_that_holds_the_whole_page_the_button_after_the_password_is_pressed():
    form = form_in(f"<form method=post><input name=q><input type=submit name=find>{FIELDS}<button name=go value=1>")
    assert form.entries(TYPED) == [("q", ""), *SENT, ("go", "1")]


def test_an_action_is_resolved_as_in_a_browser():
    assert read("").resolve("") == "https://portal.example/a/login?next=/"
    assert read("").resolve("in") == "https://portal.example/a/in"
    assert read("<base href=/b/>").resolve("in") == "https://portal.example/b/in"
    assert form_in(f"<form action='in?a=1&region=2'>{FIELDS}").action == "in?a=1&region=2"


@pytest.mark.parametrize(
    ("content_type", "attribute", "sent"),
    [
        ("text/html", "", b"password=%C3%A4%E4%B8%AD"),
        ("text/html; charset=iso-8859-1", "", b"password=%E4%26%2320013%3B"),
        ("text/html; charset=iso-8859-1", "accept-charset=UTF-8", b"password=%C3%A4%E4%B8%AD"),
    ],
)
def test_values_are_sent_in_the_forms_encoding(content_type, attribute, sent):
    form = form_in(f"<form method=post {attribute}>{FIELDS}", content_type=content_type)
    assert form.encode({"password": "ä中"})[1].endswith(sent)


def test_a_multipart_form_is_sent_as_such():
    content_type, body = form_in(f"<form method=post enctype=multipart/form-data>{FIELDS}").encode(TYPED)
    parts = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).get_payload()
    assert [(part.get_param("name", header="Content-Disposition"), part.get_payload()) for part in parts] == SENT


def test_any_password_and_token_arrive_unchanged():
    rng = random.Random(1)
    for _ in range(100):
        token, password = ("".join(rng.choices("a &=+%\"'<>;#?/\\ä€中😀${}", k=12)) for _ in range(2))
        markup = f'<form method=post><input type=hidden name=t value="{html.escape(token)}">{FIELDS}'
        _, body = form_in(markup, content_type="text/html; charset=utf-8").encode(TYPED | {"password": password})
        assert dict(parse_qsl(body.decode())) == {"t": token, "user": "ann", "password": password}


def test_jumbled_markup_gives_a_form_or_a_plain_error():
    rng = random.Random(1)
    pieces = [FIELDS, "<form method=post>", "<form accept-charset=x>", "</form>", "<table>", "<select name=s>", "<a>"]
    pieces += [
        "<input form=f>",
        "<button",
        "<base href='//['>",
        "<frameset>",
        "<template>",
        "<svg>",
        "\0",
        "<meta name>",
    ]
    forms = []
    for _ in range(300):
        with suppress(SourceError):
            forms.append(form_in("".join(rng.choices(pieces, k=8))))
    assert forms
    assert all(set(SENT) <= set(form.entries(TYPED)) for form in forms)
