"""The sets of invisible and control characters.

The characters removed from a source's text determine its stored items and their ids. Changing one of those sets needs a
new reader version (see `worker.sources.versions`), which is why they differ slightly between kinds of source.
"""

import re
import unicodedata

# Ranges, for use in a regular expression's character class.
SURROGATES = "\ud800-\udfff"  # JSON can carry these, but UTF-8 cannot encode them
_ASCII_CONTROLS = "\x00-\x08\x0e-\x1b\x7f"  # except white space
_C1_CONTROLS = "\x80-\x84\x86-\x9f"  # except the line break U+0085

# Plain lists of characters.
ZERO_WIDTH = "\u00ad\u200b\u2060\ufeff"
# Includes the invisible mathematical operators, but not the overrides, which change the order of what is read.
BIDI_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2061\u2062\u2063\u2064\u2065\u2066\u2067\u2068\u2069"
_BIDI_OVERRIDES = "\u202d\u202e"
_JOINERS = "\u200c\u200d"
_GRAPHEME_JOINER = "\u034f"  # newsletters pad their preview text with it

# Removed from source text.
INVISIBLE_IN_LINES = re.compile(f"[{_ASCII_CONTROLS}{ZERO_WIDTH}{SURROGATES}]")
INVISIBLE_IN_FEEDS = re.compile(f"[{_ASCII_CONTROLS}{_C1_CONTROLS}{ZERO_WIDTH}{SURROGATES}]")
INVISIBLE_IN_EMAILS = re.compile(f"[{ZERO_WIDTH}{_GRAPHEME_JOINER}]")
INVISIBLE_IN_AMOUNTS = re.compile(f"[{ZERO_WIDTH}{BIDI_MARKS}{_BIDI_OVERRIDES}{_JOINERS}]")

# In typed commands. The first is a plain list: these separate words, and are removed from links.
INVISIBLE_IN_COMMANDS = f"{ZERO_WIDTH}\u200e\u200f\u202a\u202c"
CONTROL_CHARACTER = re.compile(f"[{_ASCII_CONTROLS}{SURROGATES}]")

# Marks and letters that render as blank, although Unicode does not class them as controls or spaces.
_BLANK_CODE_POINTS = {0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0, 0xFFFC}
_BLANK_CODE_POINTS |= {*range(0x180B, 0x1810), *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)}


def is_invisible(char: str) -> bool:
    """Return whether a card must reveal this character, because an approver could not see it."""
    return char not in " \n" and (unicodedata.category(char)[0] in "CZ" or ord(char) in _BLANK_CODE_POINTS)
