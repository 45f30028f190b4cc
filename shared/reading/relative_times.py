"""Recognise relative times such as “5 minutes ago” and “2 days left”, which change without the content changing."""

import math
import re
from functools import lru_cache

AGO_PLACEHOLDER = "⟨ago⟩"
COUNTDOWN_PLACEHOLDER = "⟨left⟩"

# English, German, French, Spanish, Portuguese, Italian, Dutch, Swedish, Polish, Russian, Japanese, Chinese, Korean.
_UNITS = {
    1: r"sec(?:ond[esio]{0,2}n?|s)?|se[kg](?:und\w{0,2})?|сек\w{0,4}|s|秒钟?|초",
    60: r"min(?:u{1,2}t\w{0,2}|s)?|мин\w{0,4}|mn|m|分[钟鐘]?|분",
    3600: r"h(?:ours?|rs?|eures?|oras?)?|stunden?|std|or[ae]|uur|uren|timm\w{1,2}|godz\w{0,3}|час\w{0,2}|ч"
    r"|時間|小[时時]|시간",
    86_400: r"d(?:ays?|[ií]as?|ag(?:en|ar)?|ni|zień)?|tag(?:en?)?|j(?:ours?)?|giorn[oi]|д(?:ень|ня|ней|н)|日|天|일",
    604_800: r"w(?:eeks?|ks?|eken|ochen?)?|sem(?:aines?|anas?)?|settiman[ae]|veck\w{1,2}|ty(?:dzień|godni\w?)"
    r"|недел\w|週間?|周|星期|주",
    2_592_000: r"mo(?:nths?|s|nat(?:en?)?|is)?|m[eê]s(?:es|[ei])?|maand(?:en)?|månad(?:er)?|miesi\w{2,3}|месяц\w{0,2}"
    r"|[かヶヵカ个個]月|개월|달",
    31_536_000: r"y(?:ears?|rs?)?|jahr(?:en?)?|an(?:s|n[oi]|os?|nées?)?|años?|jaar|jaren|år|rok|lata?|года?|лет|年|년",
}
_UNIT = rf"(?:{'|'.join(_UNITS.values())})(?![a-zà-ÿа-я])"
_NUMBER_WORDS = (
    r"an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:a )?few|several|a couple(?: of)?|half an?"
    r"|eine[mr]?(?: halben)?|zwei|drei|wenigen|einigen|ein paar|un[aeo]?|un[ao]s|deux|quelques|dos|uma?|alguns|pochi"
    r"|een|één|enkele|en|ett|несколько"
)
_APPROXIMATELY = (
    r"(?:(?:about|around|over|almost|nearly|(?:less|more) than|etwa|ca\.|über|fast|(?:weniger|mehr) als|environ"
    r"|(?:plus|moins) d[e'’]|(?:más|menos|cerca|mais) de|circa|ongeveer|около|約|约|[<>~]) ?)?"
)
_QUANTITY = rf"(?:\d{{1,4}}(?:[.,]\d)?\+? ?|(?:{_NUMBER_WORDS}) |un['’]|[数几幾半一两] ?){_UNIT}"
_DURATION = rf"{_APPROXIMATELY}{_QUANTITY}(?:\.?,? ?(?:(?:and|und|et|y|:) )?{_QUANTITY}){{0,4}}"
_TIMER = rf"(?:{_QUANTITY},? )?\d{{1,3}}(?: ?: ?\d\d){{1,3}}"
_DEADLINE_VERBS = (
    r"ends?|ending|expires?|expiring|clos(?:es|ing)|starts?|starting|begins?|opens|launch(?:es|ing)?|resets?"
    r"|refresh(?:es|ing)?|next (?:update|check)|endet|beginnt|startet|termine|commence|termina|finaliza|empieza|scade"
)
_PAST = (
    rf"{_DURATION}\.? ?(?:(?:ago|fa|geleden|sedan|atrás|temu|назад)\b|前|전)"
    rf"|(?<=posted: ){_DURATION}$"
    rf"|(?:vor|il y a|hace|há) {_DURATION}|(?:минуту|час|день|неделю|месяц|год) назад"
    # Turkish, Danish and Norwegian, Finnish, Indonesian, Vietnamese, Czech and Arabic, with any word for the unit.
    r"|(?:for )?\d{1,3} [^\W\d]{2,12} (?:önce|siden|sitten|(?:yang )?lalu|trước)\b|(?:před|منذ) \d{1,3} [^\W\d]{2,12}"
    r"|(?:(?<=updated )now|just now"
    r"|(?:a moment|moments|seconds|minutes) ago|(?:earlier )?today(?! is\b|['’]s date)|yesterday"
    r"|last (?:night|week|month|year)"
    r"|gerade eben|soeben|vor kurzem|heute|(?:vor)?gestern|letzte[nsr]? (?:woche|monat|jahr)"
    r"|à l['’]instant|aujourd['’]hui|avant-hier|la semaine dernière|le mois dernier"
    r"|ahora mismo|justo ahora|hace un (?:momento|instante)|hoy|(?:ante)?ayer|la semana pasada|el mes pasado"
    r"|agora mesmo|hoje|ontem|poco fa|oggi|ieri|zojuist|vandaag|gisteren|i ?går|wczoraj|только что|сегодня|вчера)\b"
    r"|(?<=il y a )un instant|hier(?=$| à)"  # elsewhere, “hier” is German
)
_PAST_UNSPACED = r"たった今|今日|一?昨日|刚刚|剛剛|今天|昨天|前天|방금(?: 전)?|오늘|어제"
_COUNTDOWN = (
    rf"(?:{_DEADLINE_VERBS}) (?:in|dans|en|em|tra):? (?:{_TIMER}|{_DURATION})"
    rf"|(?:{_TIMER}|{_DURATION}) (?:left|remaining|to go|until|übrig|verbleibend|restante?s?)\b"
    rf"|(?:time (?:left|remaining)|remaining|countdown|restzeit|noch|verbleibende zeit|temps restant|il reste|plus que"
    rf"|quedan?|faltan?|осталось):? (?:{_TIMER}|{_DURATION})"
    rf"|(?:order (?:with)?in(?: the next)?|bestellung innerhalb(?: von)?) (?=\d\d? ?(?:h|min|std|stunde)){_DURATION}"
    rf"|(?:{_QUANTITY}[ ,:]{{0,3}}){{2,3}}\d\d? ?(?:{_UNITS[1]})\b"
)
_RELATIVE_TIME = re.compile(
    rf"(?<![a-zà-ÿа-я\d])(?:(?P<ago>{_PAST})|{_COUNTDOWN})|(?P<unspaced>{_PAST_UNSPACED})"
    rf"|(?:残り|あと|还剩|剩余) ?(?:{_TIMER}|{_DURATION})",
    re.IGNORECASE,
)
# A bare “3h” could be a battery life or a delivery time, so it counts as an age only in the byline of a post.
_POSTED = "posted|updated|edited|published|commented|replied|shared|asked|answered"
_BYLINE = re.compile(
    rf"(?<!\S)(?:@|u/)\w|\b(?:{_POSTED}|comments?|repl(?:y|ies)|likes?|upvotes?|reposts?|views)\b", re.IGNORECASE
)
_BARE_AGE = re.compile(rf"(?:^|[·•∙|] ?|\b(?i:{_POSTED}):? |@\w{{1,30}} )(\d\d?(?:mo|[smhdwy]))(?=$| ?[·•∙|]| by )")
# A fast pre-filter: every match of the patterns above contains one of these words, characters or units.
_HINT_WORDS = frozenset(
    re.findall(
        r"\w+",
        "ago fa geleden sedan atrás temu назад vor il hace há just today yesterday last eben soeben heute gestern "
        "vorgestern letzte letzten letztes letzter instant aujourd hier dernière dernier ahora hoy ayer anteayer "
        "pasada pasado agora hoje ontem oggi ieri zojuist vandaag gisteren går igår wczoraj только сегодня вчера "
        "end ends ending expire expires expiring closes closing start starts starting begin begins opens launch "
        "launches launching reset resets refresh refreshes refreshing next endet beginnt startet termine commence "
        "termina finaliza empieza scade left remaining go until übrig verbleibend verbleibende restant restante "
        "restants restantes countdown restzeit noch plus queda quedan falta faltan осталось order innerhalb "
        "önce siden sitten lalu trước před منذ now posted",
    )
)
_HINT_CHARACTERS = re.compile("[前전今昨刚剛天방오어残あ剩秒초]")
_SHORT_UNITS = re.compile(r"[0-9](?: ?[sс](?:[eе][ckgк]|\b)|(?:mo|[mhdwy])\b)")
_TO_ZEROS = str.maketrans("123456789", "0" * 9)
_TO_SPACES = bytes(code if chr(code).isalpha() else 32 for code in range(256))
_TODAY = re.compile("today|heute|aujourd|hoy|hoje|oggi|vandaag|сегодня|今日|今天|오늘", re.IGNORECASE)
_MONTHS = "jan|ene|f[eé][bv]|m[aä]r|a[pvb]r|ma[iy]|ju[nli]|a[ug][go]|aoû|sep|o[ck]t|nov|d[eéi][cz]"
_DAYS = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_DATE = re.compile(
    rf"(?:(?:(?:{_MONTHS})[a-zéû]{{0,6}}(?=\.?,? \d|\.?$)|{_DAYS}|on|at|am|pm|um|uhr|le|el|de|à|st|nd|rd|th)\b"
    rf"|{AGO_PLACEHOLDER}|[-\d.,:/ 年月日])+",
    re.IGNORECASE,
)
_CALENDAR_WORD = re.compile(
    r"jan(?:uary?|vier)|febr?uary?|février|march|märz|mars|a[pv]ril|jun[ei]|juin|jul[yi]|juillet|august|août"
    r"|sept(?:embe?re?)?|o[ck]tobe?re?|novembe?re?|d[eé][cz]embe?re?"
    rf"|{_DAYS}|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"
    rf"|{_MONTHS}|mon|tue|wed|thu|fri|sat|sun|yesterday|gestern|hier|just|now|ago|{_UNIT}"
    r"|on|at|am|pm|um|uhr|le|el|de|st|nd|rd|th|utc|gmt|[cewm]e[tz]|mesz|(?:[cew]e|[ecmpbij])[sd]t"
)
# A unit without digits before it must be a word, so that the “m” in “I'm” is no minute.
_COUNT = r"(?:(\d{1,4})(?:[.,]\d)?\+? ?|(?<![a-zà-ÿа-я])(?=\w\w\w|[^a-z]))"
_COUNTED_UNITS = [(re.compile(rf"{_COUNT}(?:{unit})(?![a-zà-ÿа-я])", re.I), size) for size, unit in _UNITS.items()]
_ONE = re.compile(r"\b(?:an?|one|last|eine[mr]?|letzte[nsr]?|un[aeo]?|uma?|een|en|ett)\b", re.IGNORECASE)
_DAY = 86_400


def mask_relative_times(text: str) -> str:
    """Replace each relative time with a fixed placeholder, so that the text stays the same as time passes."""
    if not (times := find_relative_times(text)):
        return text
    parts: list[str] = []
    position = 0
    for start, end, placeholder in times:
        parts += text[position:start], placeholder
        position = end
    return "".join(parts) + text[position:]


def is_calendar_word(word: str) -> bool:
    """Return whether a lower-case word may be part of a date or time, such as the name of a month."""
    return bool(_CALENDAR_WORD.fullmatch(word) or _TODAY.match(word))


def has_become_date(old: str, new: str) -> bool:
    """Return whether the only change is that “6 days ago” became a date, as happens on many sites after a while."""
    before, placeholder, after = mask_relative_times(old).partition(AGO_PLACEHOLDER)
    if not placeholder or _TODAY.search(old):  # “open today” to “open on Monday” is a real change
        return False
    new = mask_relative_times(new)
    date = new[len(before) : len(new) - len(after)]
    return bool(
        new == before + date + after and len(date) <= 40 and any(map(str.isalnum, date)) and _DATE.fullmatch(date)
    )


def is_countdown_extended(old: str, new: str) -> bool:
    """Return whether a countdown gained more than a day. One that restarts daily does not count as extended."""
    return _total_seconds(new) - _total_seconds(old) > _DAY and _total_seconds(old) > 0


def could_have_passed(shorter: str, longer: str, elapsed: float) -> bool:
    """Return whether `elapsed` seconds explain how much longer one relative time is than another.

    The slack is generous, because sites round these times and serve them from caches.
    """
    return _range_in_seconds(longer)[0] <= 1.5 * _range_in_seconds(shorter)[1] + elapsed + _DAY / 2


def find_relative_times(text: str) -> list[tuple[int, int, str]]:
    """Return the start, end and placeholder of each relative time."""
    if not _may_have_relative_time(text.lower()):
        return []
    if len(text) > 500:
        return _match_relative_times.__wrapped__(text)
    # The pattern is slow. Lines that differ only in their digits match in the same places, so they share a cache entry.
    return _match_relative_times(text.translate(_TO_ZEROS))


@lru_cache(maxsize=4096)
def _match_relative_times(text: str) -> list[tuple[int, int, str]]:
    spans = [
        (*match.span(), AGO_PLACEHOLDER if match.lastgroup else COUNTDOWN_PLACEHOLDER)
        for match in _RELATIVE_TIME.finditer(text)
    ]
    if not spans and _BYLINE.search(text):
        return [(*match.span(1), AGO_PLACEHOLDER) for match in _BARE_AGE.finditer(text)]
    return spans


def _may_have_relative_time(text: str) -> bool:
    if text.isascii():
        words = text.encode().translate(_TO_SPACES).decode().split()
    elif _HINT_CHARACTERS.search(text):
        return True
    else:
        words = re.findall(r"[^\W\d]+", text)
    return not _HINT_WORDS.isdisjoint(words) or _SHORT_UNITS.search(text) is not None


def _total_seconds(text: str) -> int:
    return sum(int(number) * unit for number, unit in _counted_units(text) if number)


def _range_in_seconds(text: str) -> tuple[float, float]:
    """Return the shortest and the longest duration that a relative time may stand for."""
    units = _counted_units(text)
    if not units:  # “yesterday”, or a number with a unit that is not known
        return 0, math.inf if any(map(str.isdigit, text)) else _DAY
    if counted := [unit for number, unit in units if number]:
        seconds = _total_seconds(text)
        return seconds - min(counted) / 2, seconds + min(counted)
    return min(unit for _, unit in units) / 2, max(unit for _, unit in units) * (2 if _ONE.search(text) else 12)


def _counted_units(text: str) -> list[tuple[str, int]]:
    """Return each unit of time in seconds, with its number, which is empty unless it is written in digits."""
    return [(number, seconds) for pattern, seconds in _COUNTED_UNITS for number in pattern.findall(text)]
