"""Comparing a person's word with the name of a column or an option."""

import unicodedata


def normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
