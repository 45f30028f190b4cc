"""Tell a new version from another build of the same one, by a release's tag and name."""

import re

from shared.integrations.github.reader.state import StoredRelease
from shared.reading.times import find_times

_NIGHTLY = re.compile(r"nightly|daily|weekly|snapshot|canary|continuous|rolling|(?<![a-z])(?:dev|edge|tip)(?![a-z])")
_COMPACT_DATE = r"20\d{6}[-.]\d{1,4}"  # with a time or a counter; without one, it matches as a hash
_HASH = r"(?:(?<=-)\d+-(?=g))?g?[\da-f]{6,64}"  # also as `git describe` writes it
_BUILD_STAMP = re.compile(rf"(?<![a-z\d])(?:{_COMPACT_DATE}|{_HASH})(?![a-z\d])")
_CALENDAR_VERSION = re.compile(r"\d{4}\.[1-9]\d?\.[1-9]\d?")  # such as 2027.3.1, which also reads as a date
_STAGE = r"(?:[-. (]{0,2}(?:alpha|beta|preview|rc)(?![a-z])(?:[-. ]?\d+)?|[a-z]\d*(?![a-z]))?"
_DOTTED_VERSION = re.compile(rf"(?<!\d)\d+(?:\.\d+)+{_STAGE}")
_NUMBER = re.compile(rf"\d+{_STAGE}")


def is_new_version(before: StoredRelease, release: StoredRelease) -> bool:
    """Return whether a release has another tag than `before`, or names another version under the same tag."""
    if before.tag.lower().removeprefix("v") != release.tag.lower().removeprefix("v"):
        return True
    old, new = _versions(before), _versions(release)
    if not old:  # editing the first version into a name only completes that name
        return bool(new) and before.id != release.id
    return bool(old - new and new - old)


def has_same_name(before: StoredRelease, release: StoredRelease) -> bool:
    """Return whether two names are the same apart from dates, commit hashes and punctuation."""
    return re.findall(r"\w+", _without_stamps(before)) == re.findall(r"\w+", _without_stamps(release))


def _versions(release: StoredRelease) -> set[str]:
    """Return the versions in a release's title. A plain number counts only if nothing else can be the version."""
    title = _without_stamps(release)
    found = _DOTTED_VERSION.findall(title)
    if not found and not _NIGHTLY.search(title) and not re.search(r"\d", release.tag):
        found = _NUMBER.findall(title)
    return {re.sub(r"[- (]|(?<=[a-z])\.|\.(?=[a-z])", "", version) for version in found}


def _without_stamps(release: StoredRelease) -> str:
    """Return the title in lower case, without dates, times and commit hashes."""
    title = release.title.replace("_", "-")
    is_nightly = _NIGHTLY.search(title.lower())
    for time in reversed(find_times(title)):
        if is_nightly or not _CALENDAR_VERSION.fullmatch(title[time.start : time.end]):
            title = f"{title[: time.start]} {title[time.end :]}"
    return _BUILD_STAMP.sub(" ", title.lower())
