"""`ignore` on JSON: a rule is the name or path of a field if there is such a field, and else text to look for.

A name stands for each field of that name, at any depth. A path starts at the top of the document, or at any depth if
it leads nowhere from the top. An exact rule always starts at the top, even if it is only a name, and is never text.
"""

from dataclasses import dataclass

from shared.changes import Change
from shared.ignore_rules import is_exact, text_of_rule
from shared.watches import Spec
from worker.matching import is_ignored, rule_for_item
from worker.sources.data.envelopes import without_check_times, without_stamps
from worker.sources.data.parsing import Data, Number
from worker.sources.data.paths import Step, Steps, steps_of
from worker.sources.data.showing import LONGEST_PATH, bare

_AT_ONCE = 200

Trail = tuple[Step | int, ...]


def heeded(values: list[Data], spec: Spec) -> list[Data]:
    """Versions of the selected value, without what is ignored. A rule means the same in all of them."""
    start = steps_of(spec.select or "")
    values = list(map(without_stamps if start == () else without_check_times, values))
    if not spec.ignore:
        return values
    rules = tuple(rule for rule in spec.ignore if text_of_rule(rule) != spec.by)
    for paths_from_top in (True, False):
        fields = _Fields(rules, paths_from_top)
        values = [fields.dropped(value, _trail(start or ())) for value in values]
        rules = tuple(rule for rule in rules if rule not in fields.used and not is_exact(rule))
        if not any(len(steps_of(rule) or ()) > 1 for rule in rules):
            break
    if rules:
        return [_without_lines(value, rules) for value in values]
    return values


def with_rules(changes: list[Change], spec: Spec) -> list[Change]:
    """The changes, each with `ignored_by` set if a rule names its field or is found in its text."""
    fields = _Fields(spec.ignore, paths_from_top=False)
    texts = tuple(rule for rule in spec.ignore if not is_exact(rule))
    marked = []
    for change in changes:
        trail = tuple(0 if step is None else step.lower() for step in steps_of(change.noise or change.title) or ())
        naming = (rule for end in range(len(trail)) for rule in fields.naming(trail[: end + 1]))
        rule = next(naming, None) or rule_for_item(f"{change.title}: {change.new}\n{change.title}: {change.old}", texts)
        marked.append(change.model_copy(update={"ignored_by": rule}))
    return marked


@dataclass(frozen=True)
class _Path:
    rule: str
    steps: Steps
    from_top: bool


class _Fields:
    def __init__(self, rules: tuple[str, ...], paths_from_top: bool) -> None:
        self.used: set[str] = set()
        self._by_last_step: dict[Step, list[_Path]] = {}
        for rule in rules:
            text = text_of_rule(rule).lower()
            steps = steps_of(text) or (text,)
            paths = {_Path(rule, steps, is_exact(rule) or (paths_from_top and len(steps) > 1))}
            if not is_exact(rule):
                paths.add(_Path(rule, (text,), from_top=False))  # a key may have dots in it
            for path in paths:
                self._by_last_step.setdefault(path.steps[-1], []).append(path)
        self._names_elements = any(step is None or step.isdecimal() for step in self._by_last_step)

    def dropped(self, value: Data, trail: Trail) -> Data:
        if isinstance(value, dict):
            places = [(key, (*trail, key.lower())) for key in value]
            return {key: self.dropped(value[key], place) for key, place in places if not self.naming(place)}
        if isinstance(value, list):
            return [
                self.dropped(child, (*trail, index)) if isinstance(child, (dict, list)) else child
                for index, child in enumerate(value)
                if not (self._names_elements and self.naming((*trail, index)))
            ]
        return value

    def naming(self, trail: Trail) -> list[str]:
        """The rules that name the field or element at the end of the trail."""
        position = isinstance(trail[-1], int)  # which a rule such as "404" does not mean
        candidates = self._by_last_step.get(str(trail[-1]), []) + self._by_last_step.get(None, [])
        rules = [
            path.rule for path in candidates if _leads_to(path, trail) and not (position and path.rule.isdecimal())
        ]
        self.used.update(rules)
        return rules


def _trail(select: Steps) -> Trail:
    """What a wildcard reaches is gathered in one list, whose positions follow."""
    return tuple(int(step) if step.isdecimal() else step.lower() for step in select if step is not None)


def _leads_to(path: _Path, trail: Trail) -> bool:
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


def _without_lines(value: Data, rules: tuple[str, ...]) -> Data:
    def line(key: str, child: Data) -> str:
        return f"{key[:LONGEST_PATH]}: {child.decode() if type(child) is Number else bare(child)}"

    def stays(key: str, child: Data) -> bool:
        return isinstance(child, (dict, list)) or not is_ignored(line(key, child), rules)

    def cleaned(key: str, child: Data) -> Data:
        if isinstance(child, dict):
            return {name: cleaned(name, one) for name, one in child.items() if stays(name, one)}
        if not isinstance(child, list):
            return child
        kept: list[Data] = []
        for start in range(0, len(child), _AT_ONCE):  # searching many lines at once is much quicker
            some = child[start : start + _AT_ONCE]
            if is_ignored("\n".join([line(key, one) for one in some if not isinstance(one, (dict, list))]), rules):
                some = [one for one in some if stays(key, one)]
            kept += [cleaned(key, one) if isinstance(one, (dict, list)) else one for one in some]
        return kept

    return cleaned("", value) if stays("", value) else ""
