"""Find links in text, so that a model can cite only those that it was shown.

A link is anything that Slack or a mail program would make clickable: a URL with a scheme, a bare one such as
`example.com/pay`, or a mail address.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

_UNLISTED_DOMAINS = ("example", "test", "invalid", "localhost", "local", "internal", "lan", "corp", "home", "onion")
_PUNCTUATION = ".,;:!?'*_~-”’»"  # not part of a link when it comes at the end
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
    """Return the links in a text, without the parts that do not affect where they lead."""
    return {_normalise_link(link[0]) for link in _iter_links(_as_displayed(text))}


def invented_links(text: str, known: set[str]) -> set[str]:
    """Return the links that are not in `known`. The bare host of a known link does not count as invented."""
    if unknown := find_links(text) - known:
        unknown -= {bare_address(re.split("[/?#]", link)[0].rpartition("@")[2]) for link in known}
    return unknown


def remove_invented_links(text: str, known: set[str]) -> str:
    while unknown := invented_links(text, known):  # removing one link can expose another that was joined to it
        text = _as_displayed(text)
        pieces = []
        position = 0
        for link in _iter_links(text):
            if _normalise_link(link[0]) in unknown:
                written = link[0].rstrip(_PUNCTUATION)
                pieces += [text[position : link.start()], "[link removed]"]
                position = link.start() + len(written)
        text = "".join([*pieces, text[position:]])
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
    """Return whether a name is a host: `example.com` is, `config.yaml` is not. With a path, allow unknown domains."""
    name = name.lower()
    if re.fullmatch(r"[0-9]+(\.[0-9]+){3}", name):  # without a path, it is more likely a version number
        return has_path
    suffix = name.rpartition(".")[2]
    suffixes = {suffix, suffix.partition("-")[0]}
    if not suffix.isascii():  # a domain in another script, or the next sentence of a language without spaces
        suffixes |= {f"xn--{suffix[:20].encode('punycode').decode()}", *name.split(".")[1:][-2:]}
    if name.startswith("www.") or suffixes & _top_level_domains():
        return True
    return has_path and len(suffix) > 2 and suffix.isalpha()


def _normalise_link(link: str) -> str:
    return bare_address(_ANCHOR.sub("", link.rstrip(_PUNCTUATION)))


def _as_displayed(text: str) -> str:
    """Undo Markdown escapes and HTML entities, and remove invisible characters, so that they cannot hide a link."""
    text = re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"\\([.:/@-])", r"\1", text)
    return text if text.isascii() else "".join(char for char in text if unicodedata.category(char) != "Cf")


@cache
def _top_level_domains() -> frozenset[str]:
    listed = files("worker.llm").joinpath("top_level_domains.txt").read_text().splitlines()[1:]
    return frozenset([*" ".join(listed).split(), *_UNLISTED_DOMAINS])
