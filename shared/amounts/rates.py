"""What an amount is per: a month, a kilogram, one of several instalments."""

import re

# Each unit, then the other words for it.
_UNIT_TABLE = """
    month months mo mth mon monat mois mes mese mês maand mnd mån md 月, year yr annum jahr an año anno ano jaar år 年,
    week wk woche semaine semana, day tag jour día, night nacht nuit noche, hour hr h stunde std heure,
    kg kilo kilogramm kilogram, g gramm, l liter litre ltr, ml, lb pound, oz ounce, m meter metre, m² m2 qm, kwh,
    piece pc pcs item unit ea each stück stk st pièce
"""
_UNITS = {word: row.split()[0] for row in _UNIT_TABLE.split(",") for word in row.split()}
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_MONTHLY = r"monthly|monatlich|monatl\b\.?+|mtl\b\.?+|mensuel|mensual|p\.\ ?m\.|p/m\b|pcm\b"
_YEARLY = r"yearly|annually|jährlich|p\.\ ?a\."
_PER = r"(?:\ ?/\ ?|\ (?:per|pro|par|por|je|im|al|a|an|each|every)\ )"

_RATE_AFTER = re.compile(
    rf"""\*?(?:
        (?:{_PER}(?:user|seat|member|person|nutzer|benutzer))?
        {_PER}(?P<quantity>\d{{1,4}}\ ?)?(?P<unit>{_UNIT})(?!\w)
      | /(?P<other>[^\W\d]{{1,20}})\b(?!\ ?\d)
      | \ (?:(?P<month>{_MONTHLY})|(?P<year>{_YEARLY}))(?!:|\ (?:ab|from|nur|only)\b|\ ?[$£€]?\d)
    )""",
    re.I | re.X,
)
_RATE_BEFORE = re.compile(
    rf"""\b(?:
        (?P<month>{_MONTHLY}|monatsrate|monthly\ (?:payments?|price)|(?:per|pro)\ mon(?:th|at)|月額)
      | (?P<year>{_YEARLY})
      | (?P<quantity>\d{{1,4}}\ ?)(?P<unit>{_UNIT})\ ?=
      | (?P<instalment>
            \d\d?\ ?[x×] | (?:payments|instal?lments|raten|monatsraten|cuotas|mensualités)\ (?:of|à|a|zu|von|de|je)
        )
    )(?:[\ :]+(?:ab|from|nur|only|je|de))*[\ :]*\Z""",
    re.I | re.X,
)


def _rate_after(text: str) -> tuple[str | None, int]:
    """The unit with which the text after an amount begins, and how many characters that takes."""
    match = _RATE_AFTER.match(text)
    return (_matched_unit(match), match.end()) if match else (None, 0)


def _rate_before(text: str, free: str) -> str | None:
    """The unit with which the text before an amount ends, unless the last amount took all but `free` of it."""
    match = _RATE_BEFORE.search(text)
    return _matched_unit(match) if match and (match[0][0].isdigit() or len(match[0]) <= len(free)) else None


def _matched_unit(match: re.Match[str]) -> str | None:
    if match.lastgroup == "other":
        return match["other"].lower()
    if match.lastgroup != "unit":
        return match.lastgroup
    unit, quantity = _UNITS.get(match["unit"].lower(), match["unit"]), int(match["quantity"] or 1)
    return f"{quantity} {unit}" if quantity != 1 else None if unit == "piece" else unit
