"""`ignore` on JSON: a rule is the name or path of a field if there is such a field, and else text to look for.

A name stands for each field of that name, at any depth. A path starts at the top of the document, or at any depth if
it leads nowhere from the top. An exact rule always starts at the top, even if it is only a name, and is never text.
"""

from dataclasses import dataclass

from shared.reading.changes import Change
from shared.reading.ignore_rules import is_exact_rule, rule_text
from shared.reading.matching import ignore_rule_for_item, is_ignored
from shared.watches import Spec
from worker.sources.json.display import MAX_PATH_LENGTH, unquoted_text
from worker.sources.json.envelopes import drop_check_times, drop_volatile_fields
from worker.sources.json.parsing import JsonNumber, JsonValue
from worker.sources.json.paths import PathStep, PathSteps, parse_path

_BATCH_SIZE = 200

_ValuePath = tuple[PathStep | int, ...]


def drop_ignored(values: list[JsonValue], spec: Spec) -> list[JsonValue]:
    """Versions of the selected value, without what is ignored. A rule means the same in all of them."""
    start = parse_path(spec.select or "")
    values = list(map(drop_volatile_fields if start == () else drop_check_times, values))
    if not spec.ignore:
        return values
    rules = tuple(rule for rule in spec.ignore if rule_text(rule) != spec.by)
    for paths_from_top in (True, False):
        fields = _FieldRules(rules, paths_from_top)
        values = [fields.drop_fields(value, _selection_path(start or ())) for value in values]
        rules = tuple(rule for rule in rules if rule not in fields.matched_rules and not is_exact_rule(rule))
        if not any(len(parse_path(rule) or ()) > 1 for rule in rules):
            break
    if rules:
        return [_drop_matching_text(value, rules) for value in values]
    return values


def mark_ignored_by(changes: list[Change], spec: Spec) -> list[Change]:
    """The changes, each with `ignored_by` set if a rule names its field or is found in its text."""
    fields = _FieldRules(spec.ignore, paths_from_top=False)
    texts = tuple(rule for rule in spec.ignore if not is_exact_rule(rule))
    marked = []
    for change in changes:
        trail = tuple(0 if step is None else step.lower() for step in parse_path(change.noise or change.title) or ())
        naming = (rule for end in range(len(trail)) for rule in fields.rules_matching(trail[: end + 1]))
        rule = next(naming, None) or ignore_rule_for_item(
            f"{change.title}: {change.new}\n{change.title}: {change.old}", texts
        )
        marked.append(change.model_copy(update={"ignored_by": rule}))
    return marked


@dataclass(frozen=True)
class _RulePath:
    rule: str
    steps: PathSteps
    from_top: bool


class _FieldRules:
    def __init__(self, rules: tuple[str, ...], paths_from_top: bool) -> None:
        self.matched_rules: set[str] = set()
        self._by_last_step: dict[PathStep, list[_RulePath]] = {}
        for rule in rules:
            text = rule_text(rule).lower()
            steps = parse_path(text) or (text,)
            paths = {_RulePath(rule, steps, is_exact_rule(rule) or (paths_from_top and len(steps) > 1))}
            if not is_exact_rule(rule):
                paths.add(_RulePath(rule, (text,), from_top=False))  # a key may have dots in it
            for path in paths:
                self._by_last_step.setdefault(path.steps[-1], []).append(path)
        self._has_index_rules = any(step is None or step.isdecimal() for step in self._by_last_step)

    def drop_fields(self, value: JsonValue, trail: _ValuePath) -> JsonValue:
        if isinstance(value, dict):
            places = [(key, (*trail, key.lower())) for key in value]
            return {key: self.drop_fields(value[key], place) for key, place in places if not self.rules_matching(place)}
        if isinstance(value, list):
            return [
                self.drop_fields(child, (*trail, index)) if isinstance(child, (dict, list)) else child
                for index, child in enumerate(value)
                if not (self._has_index_rules and self.rules_matching((*trail, index)))
            ]
        return value

    def rules_matching(self, trail: _ValuePath) -> list[str]:
        """The rules that name the field or element at the end of the trail."""
        position = isinstance(trail[-1], int)  # which a rule such as "404" does not mean
        candidates = self._by_last_step.get(str(trail[-1]), []) + self._by_last_step.get(None, [])
        rules = [
            path.rule for path in candidates if _path_matches(path, trail) and not (position and path.rule.isdecimal())
        ]
        self.matched_rules.update(rules)
        return rules


def _selection_path(select: PathSteps) -> _ValuePath:
    """What a wildcard reaches is gathered in one list, whose positions follow."""
    return tuple(int(step) if step.isdecimal() else step.lower() for step in select if step is not None)


def _path_matches(path: _RulePath, trail: _ValuePath) -> bool:
    """A path may leave positions out: orders.seen is orders[*].seen."""
    left = list(path.steps)
    for depth in reversed(range(len(trail))):
        if left[-1] in (None, str(trail[depth])):
            left.pop()
        elif not isinstance(trail[depth], int):
            return False
        if not left:
            return not path.from_top or all(isinstance(place, int) for place in trail[:depth])
    return False


def _drop_matching_text(value: JsonValue, rules: tuple[str, ...]) -> JsonValue:
    def line(key: str, child: JsonValue) -> str:
        return f"{key[:MAX_PATH_LENGTH]}: {child.decode() if type(child) is JsonNumber else unquoted_text(child)}"

    def stays(key: str, child: JsonValue) -> bool:
        return isinstance(child, (dict, list)) or not is_ignored(line(key, child), rules)

    def cleaned(key: str, child: JsonValue) -> JsonValue:
        if isinstance(child, dict):
            return {name: cleaned(name, one) for name, one in child.items() if stays(name, one)}
        if not isinstance(child, list):
            return child
        kept: list[JsonValue] = []
        for start in range(0, len(child), _BATCH_SIZE):  # searching many lines at once is much quicker
            some = child[start : start + _BATCH_SIZE]
            if is_ignored("\n".join([line(key, one) for one in some if not isinstance(one, (dict, list))]), rules):
                some = [one for one in some if stays(key, one)]
            kept += [cleaned(key, one) if isinstance(one, (dict, list)) else one for one in some]
        return kept

    return cleaned("", value) if stays("", value) else ""
