"""Letting a model work with addresses whose secrets it never sees."""

import re
from collections import Counter
from urllib.parse import quote, urlsplit

from shared.addresses import MASK, mask_secrets_of, mask_url, restore_secrets

_URL_IN_TEXT = re.compile(r"""https?://[^\s<>|"“”`\\]*[^\s<>|"“”`\\.,;:!?)'’]""", re.I)


class UrlMasks:
    """The addresses with secrets that a person wrote in some texts, each with the form in which a model is shown it.

    Addresses that differ in their secrets alone, such as two shared documents, get numbered masks: `…`, `…2`.
    """

    def __init__(self, *texts: str) -> None:
        found = dict.fromkeys(url for text in texts for url in _URL_IN_TEXT.findall(text))
        seen = Counter[str]()
        self._masks: dict[str, str] = {}
        for url in found:
            if (shown := mask_url(url)) != url:
                seen[shown] += 1
                self._masks[url] = MASK if seen[shown] == 1 else f"{MASK}{seen[shown]}"

    def hide(self, text: str) -> str:
        for url in sorted(self._masks, key=len, reverse=True):
            text = text.replace(url, self._masked_url(url))
        return mask_secrets_of(text, *self._masks)

    def restore(self, address: str) -> str:
        """The address to fetch. A secret goes to the server that it was written for, and to no other."""
        address = unquote_masks(address)
        if MASK not in address:
            return address
        for url in self._masks:
            if address.partition("#")[0] == self._masked_url(url).partition("#")[0]:
                return url
        for url, mask in self._masks.items():
            if set(re.findall(rf"{MASK}\d*", address)) == {mask}:
                restored = _with_secrets_of(url, address.replace(mask, MASK))
                if MASK not in restored:
                    return restored
        return address

    def restore_all(self, text: str) -> str:
        return _URL_IN_TEXT.sub(lambda found: self.restore(found[0]), text)

    def _masked_url(self, url: str) -> str:
        return mask_url(url).replace(MASK, self._masks[url])


def unquote_masks(address: str) -> str:
    return re.sub(quote(MASK), MASK, address, flags=re.I)


def _with_secrets_of(original: str, address: str) -> str:
    """A key in the query also serves the server's other paths."""
    restored = restore_secrets(address, original)
    try:
        given, asked = urlsplit(original), urlsplit(address)
    except ValueError:
        return address
    if MASK in restored and (given.scheme, given.netloc) == (asked.scheme, asked.netloc):
        return restore_secrets(address, given._replace(path=asked.path).geturl())
    return restored
