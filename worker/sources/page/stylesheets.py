"""Find the short notices, such as “Sold out”, that a page's own <style> elements hide.

Scripts often reveal what a style sheet hides at first, and then a visitor does see it. So an element counts as hidden
only if it is short, and if no rule shows it on any screen.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborNode, SelectolaxError

_MAX_NOTICE_LENGTH = 200  # characters
_MAX_SELECTORS = 100  # each one takes a pass over the page

_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)")
_CAPITALISED_KEYWORD = re.compile(r"[DVNH](?<![\w.#-].)(?i:isplay|isibility|one|idden)\b")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
# Skips the rules about other properties. Then matches a rule, the start of an at-rule that holds rules, or its end.
_RULE = re.compile(r"(?:[^{}]*+\{(?:[^{}dv]++|d(?!isplay)|v(?!isibility))*+\})*+([^{}]*+)(?:\{([^{}]*+)\}|(\{)|\}|\Z)")
_DECLARATION = re.compile(r"(?<![\w-])(display|visibility)\s*:\s*([\w-]+)\s*(!\s*important)?")
_ALWAYS_ON_SCREEN = re.compile(r"@layer\b.*|@media(?: (?:only )?(?:screen|all)(?: ?, ?[a-z]+)*)?")
_PRINT_ONLY = re.compile(r"@media (?:only )?print")
# Without pseudo-elements, and without `~`, which takes quadratic time to match.
_PLAIN_SELECTOR = re.compile(r"(?:[\w.#>+ -]|\\.|\[[^][]*]|:not\([\w.#-]+\))+")
# A rule that shows an element is widened: tests of its position or state, such as `:nth-child(2)`, are taken to hold.
_PSEUDO_CLASS = re.compile(
    r"(?:(?<=[\w\])>])|(?<=> )):(?:(?:nth|first|last|only)-[\w-]+|checked|hover|focus[\w-]*|target|has|not(?=\(:))"
    r"(?:\((?:[^()]++|\([^()]*+\))*+\))?|(?:(?<=>)|(?<=> ))\*"
)
_ALWAYS_TRUE = ":not(._)"
_SIBLING = re.compile("~(?!=)")
_NAME = re.compile(r"(?<!\\)[.#]((?:[\w-]|\\.)+)")
_NEGATION = re.compile(r":not\([^)]*\)")
_CLASS_ATTRIBUTE = re.compile(r"""class=["']?([^"'>]*)""")
_CLASS = re.compile(r"(?<!\\)\.((?:[\w-]|\\.)+)")
# The names of elements that a script reveals when it has loaded, or when a visitor scrolls or clicks.
_REVEALED_BY_SCRIPT = re.compile(
    r"(?<![a-z])(?:js|cloak|animat\w*|fade\w*|wow|aos|reveal|lazy\w*|\w*load\w*|tabs?|slides?|accordion|collaps\w+"
    r"|answer|elementor-invisible)(?![a-z])",
    re.I,
)


class _Rule(NamedTuple):
    selector: str
    property: str
    hides: bool
    is_important: bool
    position: int

    def precedence(self) -> tuple[bool, int, int, int]:
        selector = self.selector
        return self.is_important, selector.count("#"), selector.count(".") + selector.count("["), self.position


def find_hidden_by_styles(root: LexborNode, styles: list[LexborNode], html: str) -> list[LexborNode]:
    """Return the elements that the <style> elements in `styles` hide. `html` is the page's markup."""
    css = "".join(f"@media {style.attrs.sget('media')}{{{style.text()}}}" for style in styles)
    css = _CAPITALISED_KEYWORD.sub(lambda keyword: keyword[0].lower(), css)
    if not _HIDING.search(css):
        return []
    classes = set(" ".join(_CLASS_ATTRIBUTE.findall(html)).split())
    rules = list(_read_rules(css, classes))
    hiding = [rule for rule in rules if rule.hides and not _REVEALED_BY_SCRIPT.search(rule.selector)][:_MAX_SELECTORS]
    notices = {node.mem_id: node for node in _select(root, [rule.selector for rule in hiding]) if _is_notice(node)}
    if not notices:
        return []
    notice_names = {name for node in notices.values() for name in _names_of(node)}
    showing = [rule for rule in rules[::-1] if not rule.hides and notice_names.issuperset(_subject_of(rule.selector))]
    hiding = [rule for rule in hiding if notice_names.issuperset(_subject_of(rule.selector))]
    shown = {node.mem_id for node in _select(root, [rule.selector for rule in showing[:_MAX_SELECTORS]])}
    if not any(id_ in shown or "style" in node.attrs for id_, node in notices.items()):
        return list(notices.values())
    winners: dict[int, dict[str, _Rule]] = defaultdict(dict)
    for rule in sorted([*hiding, *showing[:_MAX_SELECTORS]], key=_Rule.precedence):
        for node in _select(root, [rule.selector]):
            winners[node.mem_id][rule.property] = rule
    return [node for id_, node in notices.items() if any(_applies(rule, node) for rule in winners[id_].values())]


def _read_rules(css: str, classes: set[str]) -> Iterator[_Rule]:
    """Yield the rules that hide an element on every screen, and those that show one on some screen.

    Rules about classes that are not in `classes` are left out.
    """
    conditions: list[str] = []  # for each open block: "always", "sometimes" or "never"
    for position, (prelude, body, opening) in enumerate(_RULE.findall(_COMMENT.sub("", css))):
        if opening:
            at_rule = " ".join(prelude.rpartition(";")[2].split())
            conditions.append(_condition_of(at_rule, conditions[-1] if conditions else ""))
        elif not prelude.strip():
            del conditions[-1:]
        elif conditions and conditions[-1] != "never":
            declarations = {name: (value, important) for name, value, important in _DECLARATION.findall(body)}
            for name, (value, important) in declarations.items():
                hides = value in ("none", "hidden", "collapse")
                if not hides or conditions[-1] == "always":
                    for selector in _usable_selectors(prelude.rpartition(";")[2], classes, hides=hides):
                        yield _Rule(selector, name, hides, bool(important), position)


def _usable_selectors(selectors: str, classes: set[str], *, hides: bool) -> Iterator[str]:
    if not hides and (":" in selectors or "*" in selectors):
        selectors = _PSEUDO_CLASS.sub(_ALWAYS_TRUE, selectors)
    for selector in selectors.split(","):
        if classes.issuperset(_required_names(selector, _CLASS)):
            selector = " ".join((selector if hides else _SIBLING.split(selector)[-1]).split())
            if _PLAIN_SELECTOR.fullmatch(selector):
                yield selector


def _condition_of(at_rule: str, outer: str) -> str:
    if outer == "never" or _PRINT_ONLY.fullmatch(at_rule):
        return "never"
    return "always" if _ALWAYS_ON_SCREEN.fullmatch(at_rule) and outer != "sometimes" else "sometimes"


def _required_names(selector: str, pattern: re.Pattern[str]) -> list[str]:
    names = pattern.findall(_NEGATION.sub("", selector) if ":" in selector else selector)
    return [name.replace("\\", "") for name in names] if "\\" in selector else names


def _subject_of(selector: str) -> list[str]:
    """Return the classes and ids that the selected element itself must have, or else its tag."""
    subject = re.split(r"[ >+]", selector)[-1]
    return _required_names(subject, _NAME) or re.findall(r"^\w+", subject.lower())


def _names_of(node: LexborNode) -> list[str]:
    return f"{node.tag} {node.attrs.sget('class')} {node.attrs.sget('id')}".split()


def _select(root: LexborNode, selectors: list[str]) -> list[LexborNode]:
    """Return what any of the selectors matches. Like a browser, skip those that are not valid."""
    try:
        return root.css(",".join(selectors)) if selectors else []
    except SelectolaxError:
        return [node for selector in selectors if len(selectors) > 1 for node in _select(root, [selector])]


def _is_notice(node: LexborNode) -> bool:
    if node.tag in ("html", "body", "script", "style", "noscript"):
        return False
    length = len(node.text(strip=True))
    return length <= _MAX_NOTICE_LENGTH and bool(length or node.css_first("img,svg")) and not node.css_first("h1")


def _applies(rule: _Rule, node: LexborNode) -> bool:
    """Return whether a rule hides the element, which its `style` attribute may overrule."""
    return rule.hides and (rule.is_important or rule.property not in node.attrs.sget("style"))
