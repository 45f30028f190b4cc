"""A source that repeats the key of its address."""

import json

import pytest

from bot import terms
from bot.sentences.parser import parse_edit
from shared.errors import Problem
from shared.tables import ChangeRow, Check
from shared.watches import Spec
from tests.support.rounds import kinds
from worker.cursor import Cursor
from worker.items import seen_items
from worker.looking import current_item, look
from worker.web.client import Document

KEY = "q7ZxK2mPv9LwT4nRb8YcJ3hD"
PATH = f"/list?api_key={KEY}"


def as_feed(notes):
    items = (
        f"<item><guid>{note[:3]}</guid><title>{note[:3]}</title><description>{note}</description></item>"
        for note in notes
    )
    return f"<rss><channel>{''.join(items)}</channel></rss>"


LISTS = {
    "application/rss+xml": as_feed,
    "text/html": lambda notes: "".join(f"<p>{note}</p>" for note in notes),
    "application/json": json.dumps,
    "text/csv": lambda notes: "id,note\n" + "".join(f"{note[:3]},{note}\n" for note in notes),
}


def check(rounds, body, media_type="text/html", path=PATH):
    rounds.site.serve(path, body, headers={"Content-Type": media_type})
    return rounds.check(after=1)


def all_that_is_shown(rounds, messages):
    rows = [*messages, *(row.change for row in rounds.all(ChangeRow)), *rounds.all(Check)]
    return rounds.row.reading + "".join(row.model_dump_json() for row in rows)


@pytest.mark.parametrize("media_type", LISTS)
def test_the_fresh_check_finds_an_item_that_was_told_without_the_key(rounds, media_type):
    rounds.add("new only", rounds.site.url(PATH))
    check(rounds, LISTS[media_type](["one thing"]), media_type)
    body = LISTS[media_type](["one thing", f"two things for {KEY}"])
    [alert] = check(rounds, body, media_type)
    [told], watch = alert.changes, rounds.row
    assert "two things for …" in told.new

    cursor = Cursor.model_validate_json(watch.cursor).but(body="")
    document = Document(watch.spec.source, 200, {"content-type": media_type}, body.encode())
    fresh = look(watch.spec, cursor, document, lambda: seen_items(rounds.db, watch.id))
    assert current_item(fresh, told, watch.spec) == told


def test_a_condition_sees_the_text_with_the_key(rounds):
    rounds.add(f'when contains "{KEY}"', rounds.site.url(PATH))
    check(rounds, as_feed(["one"]), "application/rss+xml")
    assert kinds(check(rounds, as_feed(["one", f"two {KEY}"]), "application/rss+xml")) == ["alert"]


@pytest.mark.parametrize("gap", [30, 35, 490])
def test_no_part_of_the_key_is_left_where_a_text_is_cut(rounds, gap):
    line = f"<p>{'x' * gap}{KEY}{'y' * gap} {{}} {'z' * gap}{KEY}{'w' * 300}</p>".format
    rounds.add("", rounds.site.url(PATH))
    messages = check(rounds, line("old")) + check(rounds, line("new"))
    assert kinds(messages) == ["confirmation", "alert"]
    text = all_that_is_shown(rounds, messages)
    assert (KEY[:8] in text, KEY[-8:] in text) == (False, False)


def test_the_signature_of_an_address_that_it_redirects_to_is_hidden(rounds):
    signed = f"/file?X-Amz-Signature={KEY}"
    rounds.site.serve("/page", "", 302, {"Location": signed})
    rounds.add("with links")
    messages = check(rounds, "<p>Files</p>", path=signed)
    messages += check(rounds, '<p>Files</p><p><a href="#new">New</a></p>', path=signed)
    messages += check(rounds, f"Error: invalid token {KEY}", "text/html", path=signed)
    assert kinds(messages)[:2] == ["confirmation", "alert"]
    assert KEY not in all_that_is_shown(rounds, messages)


def test_an_error_that_repeats_the_signature_of_a_redirect_is_shown_without_it(rounds):
    signed = f"/file?X-Amz-Signature={KEY}"
    rounds.site.serve("/page", "", 302, {"Location": signed})
    rounds.add()
    [confirmation] = check(rounds, f"Error: invalid token {KEY}", "text/plain", path=signed)
    assert "invalid token …" in confirmation.failure


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        (PATH, "{}/list?api_key=…"),
        (PATH, "<{}/list?api_key=>… every 2h"),
        (PATH, "{}/list?api_key=..., every 2h"),
        (f"/feed/{KEY}", "{}/feed/…."),
        (f"/list?{KEY}", "{}/list?… every 2h"),
    ],
)
def test_an_edit_with_the_shown_address_keeps_the_key(rounds, path, typed):
    old = Spec(source=rounds.site.url(path))
    sentence = parse_edit(typed.format(rounds.site.url()), rounds.now, "UTC")
    assert terms.edited_spec(sentence, old, rounds.asker).source == old.source


def test_a_new_watch_on_a_shown_address_is_refused(rounds):
    with pytest.raises(Problem, match="where a key was hidden"):
        rounds.add(url=rounds.site.url("/list?api_key=…"))
