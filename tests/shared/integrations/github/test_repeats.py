"""What is news when a release is made again, a text is edited or a pull request needs attention again."""

import json
import random
from itertools import pairwise

import pytest

from bot.views.why import _why_hidden
from shared.integrations.github.reader import GitHubReader, polling
from shared.reading.changes import expand_excerpts
from shared.reading.ignore_rules import to_part_rule
from shared.watches import Condition
from tests.support.github import GitHubServer
from tests.support.github.watcher import GitHubWatcher
from worker.checks.conditions import matching_changes
from worker.checks.evaluate import evaluate_check
from worker.checks.state import Cursor

SINGLE_ISSUE = "github:acme/proxy#1"
BUILT_AT = to_part_rule("Built at *")
COVERAGE = to_part_rule("coverage *")
SECURITY = Condition(test="contains", words=("security",))


@pytest.fixture
def repo(monkeypatch):
    with GitHubServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server.repository("acme/proxy")


def watch_releases(repo, listing="releases", **spec):
    return GitHubWatcher(repo.server, listing=listing, **spec)


def remake(repo, **changed):
    old = repo.releases.pop(0)
    return repo.release(old.tag, **{"body": old.body, "name": old.name, "prerelease": old.prerelease} | changed)


def hidden_by(watch):
    """Check, and return the rule or kind of noise that hid each change. Nothing may be reported."""
    result = evaluate_check(watch.spec, Cursor(), watch.poll(), list, watch.server.now)
    assert result.changes == []
    return [change.ignored_by or change.noise_kind for change in result.ignored]


@pytest.mark.parametrize(
    ("tag", "names"),
    [
        ("stable", ["App 4.1.0", "App 5.0.0-rc1", "App 5.0.0-rc2", "App 5.0.0 beta", "App 5.0.0", "App 5.0.0a"]),
        ("stable", ["App 4", "App 5", "App 2027.1.2", "App 2027.1.3", "App 2027.10.12"]),
        ("nightly", ["Nightly 1.2.0 (2027-03-01)", "Nightly 1.3.0 (2027-03-02)"]),
        ("v4", ["v4.1.0", "v4.2.0"]),
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_new_version_under_a_rolling_tag_is_reported_once(repo, tag, names, in_place):
    release = repo.release(tag, None, name=names[0])
    watch = watch_releases(repo, new_only=True)
    for old, new in pairwise(names):
        if in_place:
            release.name = new
        else:
            remake(repo, name=new)
        [(title, text)] = watch.poll_changes()
        assert title.endswith(new)
        assert text.startswith("Release by carol, replacing ")
        assert text.endswith(old)
    remake(repo)
    assert hidden_by(watch) == ["repeat"]


@pytest.mark.parametrize(
    "names",
    [
        [
            "Build",
            "Build 2027-03-02",
            "Build (March 3, 2027)",
            "Build 20270304",
            "Build 2027.03.05",
            "build_2027_03_06",
        ],
        ["Build 2027-03-02T02:00:00Z", "Build 03.03.2027 02:10 UTC", "Build 20270304-0215", "Build 20270305T0220"],
        ["Build abc1234", "Build 1234567", "Build deadbee", f"Build {'9f' * 20}"],
        ["1.2.0-45-gabc1234", "1.2.0-46-g7654321", "1.2.0+a1b2c3d", "1.2.0.20270302"],
        ["Nightly 2027.10.11", "Nightly 2027.10.12"],
    ],
)
def test_a_new_date_or_commit_hash_in_the_name_is_no_news(repo, names):
    repo.release("latest", "Notes", name=names[0])
    watch = watch_releases(repo, edits=True)
    for name in names[1:]:
        remake(repo, name=name)
        assert hidden_by(watch) == ["repeat"], name


def test_random_commit_hashes_are_never_versions(repo):
    generator = random.Random(1)
    repo.release("latest", name="App 1.2.0")
    watch = watch_releases(repo)
    for _ in range(25):
        remake(repo, name=f"App 1.2.0{generator.choice(['-', '+', '.', ' ', '-g'])}{generator.getrandbits(28):07x}")
        assert hidden_by(watch) == ["repeat"]


@pytest.mark.parametrize(
    ("tag", "old", "new"),
    [
        ("nightly", "Build #41", "Build #42"),
        ("stable", "App 4.1.0", "The App 4.1.0 for Python 3.12"),
        ("v1.0.0", "App 0.9.0", "App 1.0.0"),
        ("v1", "2 fixes", "3 fixes"),
    ],
)
def test_a_reworded_name_is_only_an_edit(repo, tag, old, new):
    repo.release(tag, name=old)
    plain, edits = watch_releases(repo), watch_releases(repo, edits=True)
    remake(repo, name=new)
    assert plain.poll_changes() == []
    assert edits.poll_changes() == [(f"{tag} – {new}", f"Title: {tag} – {new}")]


def test_a_retagged_release_is_reported_and_its_old_tag_matches_no_rule(repo):
    release = repo.release("1.0.0", "Notes")
    watch = watch_releases(repo, ignore=["1.0.0"])
    release.tag = "v1.0.0"
    assert watch.poll_changes() == []
    release.tag = "v1.0.1"
    assert watch.poll_changes() == [("v1.0.1", "Release by carol, replacing v1.0.0\nNotes")]
    assert watch.poll_changes() == []


@pytest.mark.parametrize("listing", ["releases", "prereleases"])
def test_a_release_that_was_final_before_is_announced_again_only_if_it_differs(repo, listing):
    release = repo.release("v2", "Notes")
    watch = watch_releases(repo, listing)
    release.prerelease = True
    assert watch.poll_changes() == []
    release.prerelease = False
    assert hidden_by(watch) == ["repeat"]
    for _ in range(2):
        release = remake(repo, prerelease=True)
        assert watch.poll_changes() == []
    release.prerelease = False
    assert hidden_by(watch) == ["repeat"]
    release = remake(repo, prerelease=True, body="Other notes")
    assert len(watch.poll_changes()) == (listing == "prereleases")
    release.prerelease = False
    assert watch.poll_changes() == [("v2", "Release, until now a pre-release\nOther notes")]


def test_changed_notes_show_what_differs_but_conditions_and_calls_get_all(repo):
    notes = "\n".join(f"* security fix {number}" for number in range(400))
    repo.release("v9", f"{notes}\n* Old")
    watch = watch_releases(repo)
    release = remake(repo, body=f"{notes}\n* New")
    [change] = watch.poll().changes
    assert (change.old, change.new) == ("* Old", "Release by carol, replacing v9 with changed notes\n* New")
    assert matching_changes(SECURITY, [change]) == [change]
    assert expand_excerpts([change])[0].new.endswith(release.body)
    assert watch.reader.read_again(watch.spec, watch.position, change, repo.server.now) == change
    release.body = "Do not use."
    assert watch.reader.read_again(watch.spec, watch.position, change, repo.server.now).new.endswith("Do not use.")


def test_why_explains_a_repeated_release(repo):
    repo.release("latest", name="Rolling")
    watch = watch_releases(repo)
    assert watch.baseline.summary == "Latest: latest – Rolling"
    remake(repo)
    assert list(map(_why_hidden, watch.poll().filtered)) == ["it repeats what was published before"]


def test_what_the_first_release_stored_and_its_cards_and_rules_carry_on(repo):
    watch = watch_releases(repo, edits=True)
    ignoring = watch_releases(repo, ignore=["stable App"])
    repo.release("stable", "Notes", name="App 4.1.0")
    assert ignoring.poll_changes() == []
    card = watch.poll().changes[0].model_copy(update={"title": "stable App 4.1.0"})
    assert watch.reader.read_again(watch.spec, watch.position, card, repo.server.now) == card
    kept = json.loads(watch.items[0].marks["kept"])
    del kept["name"], kept["last_final"]
    earlier = [watch.items[0].model_copy(update={"marks": {"kept": json.dumps(kept)}})]
    watch.items = earlier
    repo.server.wait(days=1)
    assert hidden_by(watch) == []
    watch.items = earlier
    remake(repo)
    assert hidden_by(watch) == ["repeat"]


def test_ignore_part_hides_changes_in_release_notes(repo):
    repo.release("nightly", "Fast. Built at 02:00")
    plain, edits = (watch_releases(repo, edits=edits, ignore=[BUILT_AT]) for edits in (False, True))
    release = remake(repo, body="Fast. Built at 03:00")
    assert hidden_by(plain) == hidden_by(edits) == [BUILT_AT]
    release.body = "Fast. Built at 04:00\n* Built at 04:01"
    assert hidden_by(edits) == [BUILT_AT]
    release.body = "Fast. Built at 05:00\nSafe"
    assert edits.poll_changes() == [("nightly", "Release notes edited\nSafe")]
    remake(repo, body="Slow. Built at 06:00")
    assert len(plain.poll_changes()) == 1


@pytest.mark.parametrize("source", [SINGLE_ISSUE, "github:acme/proxy"])
def test_ignore_part_hides_edits_of_comments_titles_and_descriptions(repo, source):
    issue = repo.open("Tests, coverage 81", "Now coverage 81%")
    comment = issue.comment("Passed, coverage 81")
    repo.server.wait(days=1)
    issue.comment("Later")
    watch = GitHubWatcher(repo.server, source, edits=True, ignore=[COVERAGE])
    comment.edit("Passed, coverage 82")
    issue.edit("Tests, coverage 82", "Now coverage 82%")
    assert hidden_by(watch) == [COVERAGE] * 3
    comment.edit("Failed, coverage 83")
    issue.comment("Passed, coverage 83")
    assert [new for _, new in watch.poll_changes()] == [
        "Edited comment by bob\nFailed, coverage 83",
        "Comment by bob\nPassed, coverage 83",
    ]
    assert len(list(filter(None, map(GitHubReader.item_to_change, watch.items)))) == 1


def test_a_comment_that_is_not_stored_is_reported_once_and_a_later_rule_applies_to_it(repo, monkeypatch):
    monkeypatch.setattr(polling, "MAX_STORED_COMMENTS", 2)
    issue = repo.open("Tests")
    comments = [issue.comment("Passed, coverage 81") for _ in range(3)]
    watch = GitHubWatcher(repo.server, SINGLE_ISSUE, edits=True)
    assert len(watch.items) == 3
    comments[0].edit("Passed, coverage 82")
    assert len(watch.poll_changes()) == 1
    watch.spec = watch.spec.model_copy(update={"ignore": (COVERAGE,)})
    comments[0].edit("Passed, coverage 83")
    assert hidden_by(watch) == [COVERAGE]


def test_contains_searches_the_description_of_what_becomes_ready_or_is_reopened(repo):
    other = repo.open("Cache", "Faster", pull=True, draft=True)
    pull = repo.open("Pool", "Fixes a security hole", pull=True, draft=True)
    watch = GitHubWatcher(repo.server, listing="pulls", edits=True)
    assert watch.baseline.summary == "Latest: #2 Pool (draft)"

    def matches():
        return [change.new for change in matching_changes(SECURITY, watch.poll().changes)]

    other.set_draft(False)
    pull.set_draft(False)
    assert matches() == ["marked ready for review by alice"]
    pull.set_draft(True)
    assert matches() == []
    pull.close()
    assert matches() == []
    pull.reopen()
    pull.set_draft(False)
    assert matches() == ["reopened by carol", "marked ready for review by alice"]
