"""What a task may read, and how it is shown to the model."""

import pytest

from evals.scripted_model import tool_call
from shared.watches import AllowedSource, Contract, Criterion
from worker.llm.citations import find_links
from worker.tasks.scope import resolve_in_contract, source_name
from worker.tasks.state import OutOfScope

BOARD = "0123456789abcdef0123456789abcdef"
READS = {
    "https://shop.example/": None,
    "http://old.example": None,
    "github:Acme/Proxy": "github",
    "github:acme/site#7": "github",
    "mail:support": "support",
    f"https://www.notion.so/Tasks-{BOARD}?v=1": "notion",
}
CONTRACT = Contract(
    goal="Look.",
    reads=[AllowedSource(source=source, using=using) for source, using in READS.items()],
    criteria=[Criterion(kind="review", subject="Fine.")],
)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (" https://SHOP.example:443/a?b=1#top", "https://shop.example/a?b=1"),
        ("shop.example", "https://shop.example/"),
        ("https://www.shop.example/a b", "https://www.shop.example/a%20b"),
        ("https://old.example/a", "https://old.example/a"),
        ("github:acme/proxy pulls", "github:acme/proxy pulls"),
        ("https://github.com/acme/proxy/issues/3", "github:acme/proxy#3"),
        ("github:acme/site#7", "github:acme/site#7"),
        ("mail:support/inbox", "mail:support"),
        (f"https://notion.so/{BOARD}", f"https://www.notion.so/{BOARD}"),
    ],
)
def test_allowed_source_gets_its_canonical_name(source, name):
    assert source_name(resolve_in_contract(CONTRACT, source)) == name


def test_a_source_that_only_resembles_one_in_the_contract_is_refused():
    for source in (
        "https://shop.example.other.example/ https://shop.example@other.example/ https://me:pw@shop.example/ "
        "http://shop.example/ https://shop.example:8443/ https://eu.shop.example/ file:///notes task: https://[ "
        "github:acme/proxy2 github:acme/site github:acme/site#8 mail:support/Private mail:sales "
        f"https://notion.so/{'f' * 32}"
    ).split():
        with pytest.raises(OutOfScope):
            resolve_in_contract(CONTRACT, source)


def test_links_are_found_as_they_are_written_in_prose():
    text = (
        "See [this](https://a.example/x#top), <http://www.A.example/y/>, **https://a.example/z?q=1** and www.b.example."
    )
    assert find_links(text) == {"a.example/x", "a.example/y", "a.example/z?q=1", "b.example"}


def test_redirect_out_of_the_contract_is_hidden_and_counted_as_refused(world):
    moved = world.web.serve("/moved", "", 302, {"Location": world.elsewhere.serve("/page", "<p>A secret word</p>")})
    task = world.play(tool_call("read", source=moved))
    assert task.state == "blocked"
    assert task.status.used.refused == 3
    assert "secret word" not in str(world.claude.requests)


def test_a_long_source_is_paged_from_one_read(world):
    lines = [f"Line {number:04} of the long list." for number in range(500)]
    url = world.web.serve("/long", "\n".join(lines), headers={"Content-Type": "text/plain"})
    task = world.play(*(tool_call("read", source=url, page=page) for page in (1, 2, 3, 4)), tool_call("impossible"))
    assert "".join(page["text"] for page in world.last_prompt.documents["pages"]).splitlines() == lines
    assert task.status.used.reads == 1
    assert len(world.web.requests) == 1
    assert world.last_prompt.last_event["text"] == f"{url} has 3 pages."


def test_pages_keep_their_links_tables_their_headings_and_feeds_their_items(world):
    feed = (
        '<rss version="2.0"><channel><item><title>Sale</title><link>https://a.example/1</link></item></channel></rss>'
    )
    urls = [
        world.web.serve("/page", '<html><body><p>Our <a href="/list.csv">price list</a></p></body></html>'),
        world.web.serve(
            "/list.csv", "name;price\r\nLämp;95\r\n".encode("cp1252"), headers={"Content-Type": "text/csv"}
        ),
        world.web.serve("/feed", feed, headers={"Content-Type": "application/rss+xml"}),
    ]
    world.play(*(tool_call("read", source=url) for url in urls), tool_call("impossible"))
    assert [world.last_prompt.page(url).splitlines() for url in urls] == [
        [f"Our price list ({urls[1]})"],
        ["name;price", "Lämp;95"],
        ["Sale", "https://a.example/1"],
    ]


def test_a_page_that_is_not_there_yet_can_be_waited_for(world):
    url = world.web.url("/results")
    world.start_queued(tool_call("wait", source=url), tool_call("read", source=url), tool_call("finish"))
    world.run(until=lambda: len(world.web.requests) == 4)
    assert world.task.state == "waiting"
    assert len(world.claude.requests) == 1
    world.web.serve("/results", "<p>Birch has won the tender.</p>")
    assert world.run().state == "completed"
    assert world.last_prompt.page(url) == "Birch has won the tender."
