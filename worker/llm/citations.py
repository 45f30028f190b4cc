"""Finding links, so that a model can cite only those that it was shown.

A link is whatever Slack or a mail program would let people click: an address with a scheme, a bare one such as
`example.com/pay`, or a mail address.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

_UNLISTED_DOMAINS = ("example", "test", "invalid", "localhost", "local", "internal", "lan", "corp", "home", "onion")
_PUNCTUATION = ".,;:!?'*_~-”’»"  # at its end, no part of a link
# Thai, Chinese, Japanese and Korean put no space beside a link, so a label is wholly in those scripts or in none.
_UNSPACED_SCRIPTS = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED_SCRIPTS}]"
_LABEL = rf"(?:(?<!{_LETTER}){_LETTER}++(?:-++{_LETTER}++){{0,20}}+|(?<![{_UNSPACED_SCRIPTS}])[{_UNSPACED_SCRIPTS}]++)"
_SCHEME = r"""(?<![a-z0-9])[a-z][a-z0-9+]{0,20}://|(?<![a-z])mailto:|(?<=[("'=])//"""
_USER = r"(?<![a-z0-9._%+-])[a-z0-9._%+-]{1,64}+@"
_CHARACTER = r"""[^\s<>|"`()\[\]\\，。、；！？「」（）]"""
_PIECE = rf"(?:{_CHARACTER}|\({_CHARACTER}{{0,200}}+\))"  # an unmatched bracket ends a link, as in Markdown
_WITH_SCHEME = rf"(?:{_SCHEME})(?:\[[0-9a-f:.]++\]|[{re.escape(_PUNCTUATION)}]*+{_CHARACTER})"
_LINK_START_PATTERN = rf"{_WITH_SCHEME}|(?:{_USER})?(?P<host>{_LABEL}(?:\.{_LABEL}(?!://{_CHARACTER}))++)"
_LINK_START = re.compile(_LINK_START_PATTERN, re.IGNORECASE)
_LINK = re.compile(rf"(?:{_LINK_START_PATTERN})(?:(?(host)(?=/|[?#]\w|:[0-9])){_PIECE}*+)?", re.IGNORECASE)
_PATH = re.compile(r"(?::[0-9]{1,5})?/\w")
_ANCHOR = re.compile(r"#[\w.-]{0,80}$")  # any other fragment can be a route or carry data


def find_links(text: str) -> set[str]:
    """Without what does not change where they lead."""
    return {_normalise_link(link[0]) for link in _iter_links(_as_displayed(text))}


def invented_links(text: str, known: set[str]) -> set[str]:
    """The links that are not among those known. Naming the host of a known link is no invention."""
    if unknown := find_links(text) - known:
        unknown -= {bare_address(re.split("[/?#]", link)[0].rpartition("@")[2]) for link in known}
    return unknown


def remove_invented_links(text: str, known: set[str]) -> str:
    while unknown := invented_links(text, known):  # replacing one link can set off another that was joined to it
        text = _as_displayed(text)
        pieces = []
        done = 0
        for link in _iter_links(text):
            if _normalise_link(link[0]) in unknown:
                written = link[0].rstrip(_PUNCTUATION)
                pieces += [text[done : link.start()], "[link removed]"]
                done = link.start() + len(written)
        text = "".join([*pieces, text[done:]])
    return text


def bare_address(address: str) -> str:
    host, slash, rest = re.sub(r"(?i)^(?:https?://|mailto:)?(?:www\.)?", "", address).partition("/")
    return f"{host.lower()}{slash}{rest}".rstrip("/")


def _iter_links(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while start := _LINK_START.search(text, position):
        position = start.end()
        if start["host"] is None or _is_host(start["host"], _PATH.match(text, position) is not None):
            link = _LINK.match(text, start.start())
            assert link
            position = link.end()
            yield link


def _is_host(name: str, has_path: bool) -> bool:
    """`example.com` is one, and `config.yaml` is not. With a path, an unknown ending may be a newer domain."""
    name = name.lower()
    if re.fullmatch(r"[0-9]+(\.[0-9]+){3}", name):  # by itself, more likely a version
        return has_path
    ending = name.rpartition(".")[2]
    endings = {ending, ending.partition("-")[0]}
    if not ending.isascii():  # a domain in another script, or the next sentence of a language without spaces
        endings |= {f"xn--{ending[:20].encode('punycode').decode()}", *name.split(".")[1:][-2:]}
    if name.startswith("www.") or endings & _top_level_domains():
        return True
    return has_path and len(ending) > 2 and ending.isalpha()


def _normalise_link(link: str) -> str:
    return bare_address(_ANCHOR.sub("", link.rstrip(_PUNCTUATION)))


def _as_displayed(text: str) -> str:
    """Markdown's escapes, HTML's entities and invisible characters must not hide a link."""
    text = re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"\\([.:/@-])", r"\1", text)
    return text if text.isascii() else "".join(char for char in text if unicodedata.category(char) != "Cf")


@cache
def _top_level_domains() -> frozenset[str]:
    listed = files("worker.llm").joinpath("top_level_domains.txt").read_text().splitlines()[1:]
    return frozenset([*" ".join(listed).split(), *_UNLISTED_DOMAINS])
