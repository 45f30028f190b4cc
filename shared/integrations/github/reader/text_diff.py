"""Compare two versions of a title, description, comment or release notes, apart from what `ignore part` hides."""

from shared.reading.matching import ignore_rule_for_part, remove_ignored_parts


def rule_hiding_edit(old: str, new: str, rules: tuple[str, ...]) -> str | None:
    """Return an `ignore part` rule, if the texts differ only in what such rules match."""
    rule = ignore_rule_for_part(old, new, rules)
    if rule and [key for key, _ in _keyed_lines(old, rules)] == [key for key, _ in _keyed_lines(new, rules)]:
        return rule
    return None


def changed_lines(old: str, new: str, rules: tuple[str, ...]) -> tuple[str, str]:
    """Return the removed lines and the added lines."""
    before, after = dict(_keyed_lines(old, rules)), dict(_keyed_lines(new, rules))
    removed = "\n".join(line for key, line in before.items() if key not in after)
    added = "\n".join(line for key, line in after.items() if key not in before)
    return removed, added


def _keyed_lines(text: str, rules: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each line without and with its ignored parts. Leave out those of which no word remains."""
    pairs = ((remove_ignored_parts(line, rules), line) for line in text.splitlines())
    return [(key, line) for key, line in pairs if key == line or any(map(str.isalnum, key))]
