"""The names and signs of currencies, and patterns that match them."""

import re

# Each currency code, followed by its other spellings. A tilde represents a space.
_CURRENCY_TABLE = """
    EUR € euro euros евро ευρώ, USD US$ US~$ $US U$S U$D, GBP £, CHF Fr. SFr. SFr franken, JPY 円 yen JP¥,
    CNY RMB CN¥ yuan, INR ₹ rupees रु, CAD C$ CA$ CDN$ $CA, AUD A$ AU$, NZD NZ$, HKD HK$, SGD S$, TWD NT$, MXN MX$,
    BRL R$ reais, ARS AR$, CLP, COP, PEN S/ S/. soles, UYU $U, PYG ₲ Gs., BOB, CRC ₡, DOP RD$, GTQ,
    PLN zł zł. zl złotych, CZK Kč Kc korun, HUF Ft forint, RON lei, MDL, BGN лв лв. лева, RSD дин дин. din. dinara,
    HRK kn, BAM, MKD ден ден., UAH ₴ грн грн. гривень гривен, RUB RUR ₽ руб руб. р. Р рублей рубля рубль,
    BYN бел.~руб. бел.~руб, TRY ₺ TL lira, SEK, NOK, DKK, ISK, KRW ₩ 원, VND ₫ đ VNĐ đồng, THB ฿ บาท baht, PHP ₱,
    MYR RM, IDR Rp Rp., PKR, LKR, NPR, BDT ৳ Tk Tk. টাকা, ILS ₪ NIS ש"ח ש״ח, AED د.إ, SAR ر.س SR, QAR ر.ق, KWD د.ك KD,
    BHD, OMR, JOD, EGP LE E£ ج.م جنيه, MAD, TND DT د.ت, DZD د.ج, IQD د.ع, LBP, IRR, IRT تومان, NGN ₦, KES KSh,
    UGX USh, TZS TSh, GHS ₵ GH₵, XOF, XAF, ZAR R, KZT ₸ тг тг. тенге, UZS сум сўм so'm, KGS сом, GEL ₾ лари,
    AZN ₼ manat, ֏ դր. драм, MNT ₮, KHR ៛, LAK ₭, BTC ₿
"""
_CURRENCY_CODES = {name.replace("~", " "): row.split()[0] for row in _CURRENCY_TABLE.split(",") for name in row.split()}
_SHARED_SIGNS = {
    "$": {"USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP", "UYU"},
    "¥": {"JPY", "CNY"},
    "元": {"CNY", "TWD", "HKD"},
    "kr": {"SEK", "NOK", "DKK", "ISK"},
    "Rs": {"INR", "PKR", "LKR", "NPR"},
    "DH": {"MAD", "AED"},
    "FCFA": {"XOF", "XAF"},
    "ريال": {"SAR", "QAR", "OMR", "IRR"},
}
_CURRENCY_NAMES = _CURRENCY_CODES | {sign: sign for sign in _SHARED_SIGNS} | {"kr.": "kr", "Rs.": "Rs", "₨": "Rs"}
_CURRENCY_NAMES |= dict.fromkeys(("dollar", "dollars", "pesos", "¢"), "$") | dict.fromkeys(("kronor", "kroner"), "kr")
_CURRENCY_NAMES |= dict.fromkeys(("Dhs", "dirhams", "درهم"), "DH") | {"CFA": "FCFA", "ریال": "ريال", "﷼": "ريال"}
_CURRENCY_BY_LOWER_NAME = {name.lower(): currency for name, currency in _CURRENCY_NAMES.items()}
# In lower case, these are ordinary words or abbreviations.
_CASE_SENSITIVE_NAMES = {"TRY", "PEN", "COP", "RUB", "PHP", "RON", "MAD", "GEL", "Ft", "TL", "RM", "Fr.", "S/"}
_CASE_SENSITIVE_NAMES |= {
    "Р",
    "S/.",
    "BOB",
    "BAM",
    "DOP",
    "Gs.",
    "Kc",
    "kn",
    "din.",
    "SR",
    "KD",
    "Tk",
    "Tk.",
    "NIS",
    "LE",
    "DT",
}
# Before a number, these are other words, such as the size in “р. 42”.
_NAMES_AFTER_NUMBER = {"р", "Р", "din.", "kn", "ден", "сом", "сум", "soles", "lira"}
_NAMES_AFTER_NUMBER |= {"CRC", "CFA", "IRR", "MDL", "DH", "DT"}

LETTER = "[A-Za-zÀ-ÖØ-öø-ӿ]"  # only scripts that put spaces between words, unlike “価格1,299円”


def _alternation(names: set[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))


CURRENCY_CODE = _alternation(set(_CURRENCY_CODES.values()))
# A sign may touch a word, but the “kr” in “kraft” is not a currency, and “R200” is a model number.
CURRENCY = (
    rf"(?:(?<!{LETTER})|(?!{LETTER}))"
    rf"(?:(?i:{_alternation(set(_CURRENCY_NAMES) - _CASE_SENSITIVE_NAMES - {'R'})})"
    rf"|{_alternation(_CASE_SENSITIVE_NAMES)}|R(?=[ ]\d|\d+[ .,]\d))"
    rf"(?:(?<!{LETTER})|(?!{LETTER}))"
)
SUFFIX_ONLY_CURRENCY = _alternation(_NAMES_AFTER_NUMBER)


def currency_of(name: str) -> str | None:
    """Return the ISO code for a sign or name, or the sign itself if several currencies share it."""
    return _CURRENCY_BY_LOWER_NAME.get(name.strip().lower())


def is_same_currency(a: str | None, b: str | None) -> bool:
    """Return whether two currencies may be the same: `$` matches USD, and an unknown currency matches any."""
    return not a or not b or bool(_possible_currencies(a) & _possible_currencies(b))


def _possible_currencies(name: str) -> set[str]:
    currency = currency_of(name) or name.upper()
    return _SHARED_SIGNS.get(currency, {currency})
