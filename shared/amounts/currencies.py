"""The signs, codes and names of currencies."""

import re

# Each code, then the other ways of writing it. A tilde stands for a space.
_CURRENCY_TABLE = """
    EUR € euro euros, USD US$ US~$ $US U$S, GBP £, CHF Fr. SFr. SFr franken, JPY 円 yen JP¥, CNY RMB CN¥ yuan, INR ₹,
    CAD C$ CA$ CDN$ $CA, AUD A$ AU$, NZD NZ$, HKD HK$, SGD S$, TWD NT$, MXN MX$, BRL R$, ARS AR$, CLP, COP, PEN S/,
    UYU, PLN zł, CZK Kč, HUF Ft, RON lei, BGN лв лв., RSD, UAH ₴ грн грн., RUB ₽ руб руб., TRY ₺ TL, SEK, NOK, DKK,
    ISK, KRW ₩ 원, VND ₫ đ, THB ฿ บาท, PHP ₱, MYR RM, IDR Rp Rp., PKR, LKR, NPR, BDT ৳, ILS ₪, AED د.إ, SAR ر.س,
    QAR ر.ق, KWD د.ك, BHD, OMR, JOD, EGP E£ ج.م, MAD, NGN ₦, KES KSh, ZAR R, KZT ₸, GEL ₾, BTC ₿
"""
_CURRENCY_CODES = {name.replace("~", " "): row.split()[0] for row in _CURRENCY_TABLE.split(",") for name in row.split()}
_SHARED_SIGNS = {
    "$": {"USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP", "UYU"},
    "¥": {"JPY", "CNY"},
    "元": {"CNY", "TWD", "HKD"},
    "kr": {"SEK", "NOK", "DKK", "ISK"},
    "Rs": {"INR", "PKR", "LKR", "NPR"},
}
_CURRENCY_NAMES = _CURRENCY_CODES | {sign: sign for sign in _SHARED_SIGNS} | {"kr.": "kr", "Rs.": "Rs", "₨": "Rs"}
_CURRENCY_NAMES |= dict.fromkeys(("dollar", "dollars", "¢"), "$")
_CURRENCY_BY_LOWER_NAME = {name.lower(): currency for name, currency in _CURRENCY_NAMES.items()}
_CASE_SENSITIVE_NAMES = {
    "TRY",
    "PEN",
    "COP",
    "RUB",
    "PHP",
    "RON",
    "MAD",
    "GEL",
    "Ft",
    "TL",
    "RM",
    "Fr.",
    "S/",
}  # in lower case


def _alternation(names: set[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))


_LETTER = "[A-Za-zÀ-ÖØ-öø-ӿ]"  # of scripts that set words apart: “価格1,299円” has no spaces
_CURRENCY_CODE = _alternation(set(_CURRENCY_CODES.values()))
# A sign may touch a word, but “kr” in “kraft” is no currency, and “R200” is a model.
_CURRENCY = (
    rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
    rf"(?:(?i:{_alternation(set(_CURRENCY_NAMES) - _CASE_SENSITIVE_NAMES - {'R'})})|{_alternation(_CASE_SENSITIVE_NAMES)}|R(?=[ ]\d|\d+[ .,]\d))"
    rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
)


def currency_of(name: str) -> str | None:
    """The ISO code for a sign or name, or the sign itself where several currencies share it."""
    return _CURRENCY_BY_LOWER_NAME.get(name.strip().lower())


def is_same_currency(a: str | None, b: str | None) -> bool:
    """Whether they may be the same: `$` agrees with USD, and an unknown currency with any."""
    return not a or not b or bool(_possible_currencies(a) & _possible_currencies(b))


def _possible_currencies(name: str) -> set[str]:
    currency = currency_of(name) or name.upper()
    return _SHARED_SIGNS.get(currency, {currency})
