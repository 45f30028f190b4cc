"""Pages of 50 KB, about half of which is visible text. From one edition to the next, one paragraph changes."""

import json
import random
from functools import cache

_PAGE_BYTES = 50_000

_WORDS = """
    about account after again balance before between branch change city company could customer delivery design during
    early energy every family figure garden group harbour history island journey kitchen language letter market measure
    morning nature number office order people picture place plan question reason report river school season service
    should station story street summer system table the and of to in for with team theory travel value water weather
"""
_VOCABULARY = _WORDS.split()


def _render_page(number: int, edition: int) -> bytes:
    news = f"<p>Edition {edition}: {_random_words(random.Random(f'{number} {edition}'), 20)}.</p>"
    return _page_template(number).replace("<!--news-->", news).encode()


@cache
def _page_template(number: int) -> str:
    chance = random.Random(number)
    title = _random_words(chance, 4).title()
    state = json.dumps({f"key{index}": _random_words(chance, 6) for index in range(80)})
    styles = "".join(f".c{index}{{margin:{index}px;color:#{index:03}}}" for index in range(120))
    menu = "".join(f'<li class="menu-item"><a href="/{word}/">{word}</a></li>' for word in _VOCABULARY[:30])
    start = (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>{styles}</style>'
        f"<script>window.state={state}</script></head>\n<body><header><nav><ul>{menu}</ul></nav></header>\n"
        f"<main><h1>{title}</h1>\n"
    )
    articles, size = [], len(start)
    while size < _PAGE_BYTES - 500:
        articles.append(_random_article(chance, len(articles)))
        size += len(articles[-1])
    articles.insert(len(articles) // 2, "<!--news-->\n")
    return f"{start}{''.join(articles)}</main><footer><p>© The Example Company</p></footer></body></html>\n"


def _random_article(chance: random.Random, index: int) -> str:
    return (
        f'<article class="card c{index}" data-id="{index}">\n<h2 class="card-title">{_random_words(chance, 5).title()}</h2>\n'
        f"<p>{_random_words(chance, 30).capitalize()}, <em>{_random_words(chance, 2)}</em> {_random_words(chance, 10)}.</p>\n"
        f"<p>{_random_words(chance, 25).capitalize()}.</p>\n"
        f'<div class="card-footer"><a class="more" href="/articles/{index}">{_random_words(chance, 3)}</a></div></article>\n'
    )


def _random_words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(_VOCABULARY, k=count))
