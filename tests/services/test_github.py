"""GitHub as a source, through `Service.poll` against the stand-in."""

import ssl
from datetime import timedelta

import pytest
import trustme

from shared.connections.github import GithubConnection
from shared.contracts import Then
from shared.errors import Problem
from shared.text import shorten
from shared.watches import Condition, Spec
from tests.support.github import BOT, READ, Hub
from tests.support.github.watching import Watching
from worker.clients import exchanges
from worker.clients.github import client
from worker.conditions import matching
from worker.failures import Missing, Refusal, Throttled, Unreadable
from worker.services.github import Github, issues, service
from worker.services.github.kept import KeptIssue

ONE = "github:acme/proxy#1"
MARKED = "Thanks.\n\n<!-- watchgate:943c521fd477774b -->"


@pytest.fixture
def hub(monkeypatch):
    with Hub("/api/v3") as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        yield hub


@pytest.fixture
def proxy(hub):
    return hub.repository("Acme/Proxy", labels=["bug", "docs"])


def backlog(proxy, many):
    made = [proxy.open(f"Old {number}") for number in range(1, many + 1)]
    proxy.hub.wait(days=1)
    proxy.open("The last before the watch")
    return made


def test_a_new_issue_is_told_once_as_plain_text_and_the_backlog_is_not(hub, proxy):
    proxy.open("Old")
    watch = Watching(hub)
    assert (watch.baseline.changes, watch.baseline.summary) == ([], "Latest: #1 Old (open)")
    proxy.open("It  crashes", "<!-- Describe\r\nit -->\r\n\r\nOn a --> b\0\ud83d.\r\n\r\n" + "x" * 9000, labels=["bug"])
    proxy.open("A pull", pull=True)
    [change] = watch.poll().changes
    assert (change.kind, change.title, change.item, change.robot) == ("appeared", "#2 It crashes", "issue:2", False)
    assert change.new.startswith("Issue by alice, labelled bug\nOn a --> b\ufffd\ufffd.\nxxx")
    assert (change.new.endswith("x" * 9000), change.link) == (True, "https://github.example/Acme/Proxy/issues/2")
    assert (watch.news(), watch.turns) == ([], len(hub.requests))
    assert sorted(Github.as_change(item).title for item in watch.items) == ["#1 Old", "#2 It crashes"]


def test_an_empty_repository_and_issues_of_the_very_same_second(hub, proxy):
    hub.step, watch = timedelta(0), Watching(hub)
    for number in (1, 2):
        proxy.open("Same", by=None)
        assert watch.news() == [(f"#{number} Same", "Issue by ghost")]


def test_a_listing_tells_closing_and_reopening_but_no_comment_or_edit(hub, proxy):
    issue, watch = proxy.open("Slow"), Watching(hub)
    issue.comment("Me too"), issue.edit("Very slow", "More"), issue.label("bug")
    assert watch.news() == []
    issue.close("carol", "not_planned")
    assert [(one.old, one.new) for one in watch.poll().changes] == [("open", "closed as not planned by carol")]
    issue.reopen("dave")
    assert watch.news() == [("#1 Very slow", "reopened by dave")]


def test_pulls_are_merged_or_closed_and_a_bots_is_a_robots(hub, proxy):
    first, watch = proxy.open("Fix", pull=True), Watching(hub, listing="pulls")
    first.close("alice"), proxy.open("An issue")
    proxy.open("Bump", by="dependabot[bot]", pull=True).merge()
    told = [(one.new, one.robot) for one in watch.poll().changes]
    expected = ["closed without merging by alice", "Pull request by dependabot[bot]", "merged by carol"]
    assert told == list(zip(expected, (False, True, False), strict=True))


def test_with_edits_a_listing_tells_comments_titles_labels_and_changed_lines(hub, proxy):
    issue, pull = proxy.open("Slow", "One\nTwo"), proxy.open("Fix", pull=True)
    comment, watch = issue.comment("Backlog"), Watching(hub, edits=True)
    issue.edit("Very slow", "One\nThree"), issue.label("bug"), comment.edit("Mended"), issue.comment("New")
    pull.comment("Elsewhere")
    assert [(one.old, one.new) for one in watch.poll().changes] == [
        ("Labels: none", "Labels: bug (changed by carol)"),
        ("Title: Slow", "Title: Very slow"),
        ("Two", "Description edited\nThree"),
        ("", "Edited comment by bob\nMended"),
        ("", "Comment by bob\nNew"),
    ]
    assert (watch.news(), watch.news(), watch.statuses) == ([], [], [304, 304])


@pytest.mark.parametrize(
    ("filters", "told"),
    [
        ({"labels": ["BUG", "other"]}, [1]),
        ({"senders": ["@Alice"]}, [1, 3]),
        ({"senders": ["dependabot"]}, [2]),
        ({"subjects": ["rag"]}, [1]),
        ({"ignore": ["bump *", "WIP"]}, [1]),
    ],
)
def test_filters(hub, proxy, filters, told):
    watch = Watching(hub, **filters)
    proxy.open("RAG fails", labels=["bug"]), proxy.open("Bump it", by="dependabot[bot]"), proxy.open("Storage", "wip")
    poll = watch.poll()
    assert ([int(one.facts["number"]) for one in poll.changes], len(poll.filtered)) == (told, 3 - len(told))


def test_an_issue_that_gets_the_label_later_counts_then_and_only_then(hub, proxy):
    old = backlog(proxy, 150)
    old[1].label("bug")
    for issue in old[2:]:
        issue.comment("Pushes the first two off the page")
    watch, new = Watching(hub, labels=["bug"]), proxy.open("New")
    assert watch.news() == []
    hub.wait(hours=1)
    new.label("bug", by="triage[bot]"), old[0].label("bug"), old[1].label("docs")
    assert [(one.title, one.new, one.robot) for one in watch.poll().changes] == [
        ("#152 New", "Labelled bug by triage[bot]\nIssue by alice, labelled bug", False),
        ("#1 Old 1", "Labelled bug by carol\nIssue by alice, labelled bug", False),
    ]
    new.comment("More")
    assert watch.news() == []


def test_fifty_thousand_issues_are_baselined_in_two_requests_and_a_touched_one_is_not_new(hub, proxy):
    closed = proxy.open("Closed long ago")
    closed.close()
    old, watch = backlog(proxy, 50_000), Watching(hub)
    assert watch.statuses == [200, 200]
    old[0].comment("Still there?"), old[1].close(), closed.reopen("bob")
    assert watch.news() == [("#3 Old 2", "closed as completed by carol"), ("#1 Closed long ago", "reopened by bob")]


def test_a_thousand_new_issues_are_all_told_and_an_unchanged_check_is_then_one_free_request(hub, proxy):
    watch = Watching(hub)
    made = [proxy.open("New") for _ in range(1000)]
    assert [title for title, _ in watch.news()] == [f"#{number} New" for number in range(1, 1001)]
    used = hub.used[BOT]
    assert (watch.poll().keep, watch.statuses, hub.used[BOT], len(watch.items)) == (None, [304], used, issues.MOST_KEPT)
    made[0].comment("It has left the copy, and is not new for that")
    assert watch.news() == []


@pytest.mark.parametrize("happens", ["touched", "deleted"])
def test_no_issue_is_lost_that_moves_between_pages_during_the_check(hub, proxy, happens):
    watch, made = Watching(hub), [proxy.open("New") for _ in range(150)]
    hub.meanwhile("&page=2", made[-1].delete if happens == "deleted" else lambda: made[0].comment("Up"))
    assert sorted(watch.news() + watch.news()) == sorted((f"#{n} New", "Issue by alice") for n in range(1, 151))


def test_an_issue_that_github_lists_late_is_caught_by_the_overlap(hub, proxy):
    watch, late = Watching(hub), proxy.open("Late")
    proxy.open("Prompt")
    hub.meanwhile("/issues?", lambda: proxy.issues.pop(1))
    assert watch.news() == [("#2 Prompt", "Issue by alice")]
    proxy.issues[1] = late
    assert watch.news() == [("#1 Late", "Issue by alice")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda hub: hub.fail(500, "&page=2"), "answered 500"),
        (lambda hub: hub.drop("&page=2"), "broke off"),
        (lambda hub: hub.fail(200, "&page=2", b"[", {"Content-Length": 900}), "broke off"),
        (lambda hub: hub.fail(200, "&page=2", b"<html>Sign in</html>"), "not what GitHub's API sends"),
        (lambda hub: hub.fail(200, "&page=2", b'[{"id": 1}]'), "not what GitHub's API sends"),
    ],
)
def test_a_cut_off_listing_is_a_failure_and_loses_nothing(hub, proxy, fault, cause):
    watch = Watching(hub)
    for _ in range(101):
        proxy.open("New")
    fault(hub)
    with pytest.raises(Unreadable, match=cause) as failed:
        watch.poll()
    assert (failed.value.hopeless, len(watch.news())) == (False, 101)


def test_time_size_and_pages_have_limits(hub, proxy, monkeypatch):
    watch = Watching(hub)
    for _ in range(101):
        proxy.open("New")
    for module, limit, value, cause in [
        (client, "MOST_ROWS", 100, "more than 100 entries"),
        (exchanges, "LARGEST", 10_000, "limit of 0.01 MB"),
        (service, "DEADLINE", 0.2, "limit of 0.2 seconds"),
    ]:
        monkeypatch.setattr(module, limit, value)
        hub.hang(times=limit == "DEADLINE")
        with pytest.raises(Unreadable, match=cause):
            watch.poll()


def test_one_issue_is_followed_until_it_is_closed(hub, proxy):
    issue = proxy.open("Slow", "One")
    first, watch = issue.comment("Backlog"), Watching(hub, ONE, until_closed=True, senders=["bob"])
    assert (watch.baseline.summary, watch.baseline.ended, watch.news()) == ("#1 Slow (open)", None, [])
    issue.edit("Very slow", "Two"), issue.label("bug"), first.edit("Typo"), issue.comment("Hm", by="eve")
    assert [new for _, new in watch.news()] == ["Labels: bug (changed by carol)", "Title: Very slow"]
    assert (watch.news(), watch.news(), watch.statuses) == ([], [], [304, 304])
    last = issue.comment("Fixed in 2.1")
    issue.close()
    poll = watch.poll()
    assert [one.new for one in poll.changes] == ["closed as completed by carol", "Comment by bob\nFixed in 2.1"]
    assert (poll.ended, poll.changes[1].link.endswith(f"#issuecomment-{last.id}")) == ("the issue was closed", True)


def test_a_pull_that_is_merged_already_ends_the_watch_at_once(hub, proxy):
    proxy.open("Fix", pull=True).merge()
    assert Watching(hub, ONE, until_closed=True).baseline.ended == "the pull request was merged"
    assert Watching(hub, ONE).baseline.ended is None


def test_a_comment_after_a_full_page_of_them_is_told(hub, proxy):
    hub.step, issue = timedelta(0), proxy.open("Busy")
    watch = Watching(hub, ONE)
    for many in (100, 0, 1, 0):
        for _ in range(many):
            issue.comment("+1")
        assert len(watch.news()) == many


def test_a_strangers_copy_of_our_marker_hides_nothing(hub, proxy):
    issue, watch = proxy.open("Slow"), Watching(hub, ONE)
    issue.comment(MARKED, by=BOT), issue.comment(MARKED, by="eve"), issue.comment("By hand", by=BOT)
    issue.comment("Yes.\n" + MARKED.replace("\n", "\n> "), by="carol")
    told = [(one.new.partition("\n")[0], one.robot) for one in watch.poll().changes]
    assert told == [("Comment by eve", True), (f"Comment by {BOT}", False), ("Comment by carol", False)]


def test_without_a_read_token_our_comment_is_known_by_its_marker_and_a_members_standing(hub, proxy):
    issue, watch = proxy.open("Slow"), Watching(hub, ONE, {"read_token_env": None})
    proxy.members.add(BOT), issue.comment(MARKED, by=BOT)
    assert watch.news() == []


def test_releases_leave_out_candidates_and_drafts_and_a_promotion_or_backport_is_news(hub, proxy):
    hub.tokens[READ].may["contents"] = "write"  # which shows drafts
    proxy.release("v2.0.0")
    stable, both = Watching(hub, listing="releases"), Watching(hub, listing="prereleases")
    candidate, draft = proxy.release("v2.1.0", prerelease=True), proxy.release("v3", "Notes", name="Big", draft=True)
    assert (stable.baseline.summary, stable.news()) == ("Latest: v2.0.0", [])
    assert both.news() == [("v2.1.0", "Pre-release by carol")]
    assert [change.title for change in map(Github.as_change, stable.items) if change] == ["v2.0.0"]
    candidate.prerelease = draft.draft = False
    proxy.release("v1.8.9", place=3)
    told = [("v2.1.0", "Release, until now a pre-release"), ("v3 Big", "Release by carol\nNotes")]
    assert stable.news() == both.news() == [*told, ("v1.8.9", "Release by carol")]
    assert (stable.news(), stable.statuses) == ([], [304])


def test_edited_release_notes_are_told_only_with_edits(hub, proxy):
    release = proxy.release("v1", "Faster")
    quiet, watch = Watching(hub, listing="releases"), Watching(hub, listing="releases", edits=True)
    release.body += "\nSafer"
    assert (quiet.news(), watch.news()) == ([], [("v1", "Description edited\nSafer")])


def test_new_only_leaves_out_closings(hub, proxy):
    watch = Watching(hub, new_only=True)
    proxy.open("Brief").close()
    assert watch.news() == [("#1 Brief", "Issue by alice")]


def test_an_enterprise_certificate_is_verified(monkeypatch, tmp_path):
    authority, context, hub = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Hub("/api/v3")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    hub.socket, hub.url = context.wrap_socket(hub.socket, server_side=True), hub.url.replace("http", "https")
    monkeypatch.setattr(exchanges, "authorities", exchanges.authorities.__wrapped__)
    with hub:
        hub.repository("acme/proxy")
        with pytest.raises(Unreadable, match="certificate is not trusted"):
            Watching(hub, connection={"read_token_env": None})
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert Watching(hub, connection={"read_token_env": None}).baseline.summary == "No recent issues"


def test_many_releases_take_two_requests_and_one_deep_in_the_list_is_found(hub, proxy):
    made = [proxy.release(f"v{number}", prerelease=number == 300) for number in range(520)]
    watch = Watching(hub, listing="releases")
    made[-1].downloads += 1
    assert (watch.news(), watch.statuses, watch.news(), watch.statuses) == ([], [200, 304], [], [304, 304])
    del proxy.releases[:2]
    proxy.release("backport", place=250)
    assert watch.news() == [("backport", "Release by carol")]
    made[300].prerelease = False
    hub.wait(days=1)
    assert watch.news() == [("v300", "Release, until now a pre-release")]


@pytest.mark.parametrize(("source", "spec"), [(ONE, {}), (ONE[:-2], {}), (ONE[:-2], {"listing": "releases"})])
def test_a_renamed_repository_is_followed_and_told_once(hub, proxy, source, spec):
    issue, watch = proxy.open("Slow"), Watching(hub, source, {"only": ["acme/*"]}, **spec)
    proxy.rename("Acme/Gateway"), issue.close(), proxy.release("v1")
    poll, number = watch.poll(), "#1" * (source == ONE)
    assert poll.remark == f"acme/proxy{number} is now acme/gateway{number}, and the watch follows it."
    assert (len(poll.changes), watch.poll().remark, 301 in watch.statuses) == (1, None, False)


def test_a_transferred_issue_is_followed(hub, proxy):
    issue, watch, other = proxy.open("Slow"), Watching(hub, ONE), hub.repository("acme/other")
    other.open("First"), issue.transfer(other), issue.comment("Moved")
    [change] = watch.poll().changes
    assert (change.new, change.facts["repository"], change.facts["number"]) == (
        "Comment by bob\nMoved",
        "acme/other",
        "2",
    )


def test_a_repository_is_not_followed_out_of_only(hub, proxy):
    watch = Watching(hub, connection={"only": ["acme/*"]})
    proxy.rename("rival/proxy")
    with pytest.raises(Unreadable, match=r"acme/proxy has moved.*limited to acme/\*, not rival/proxy"):
        watch.poll()
    assert not [seen for seen in hub.requests if f"/{proxy.id}/issues" in seen.path or "rival" in seen.path]


def test_the_token_follows_neither_a_redirect_nor_a_link_to_another_origin(hub, proxy, site):
    watch = Watching(hub)
    for _ in range(101):
        proxy.open("New")
    hub.link_url = site.url()
    hub.fail(302, headers={"Location": site.url("/elsewhere")}, times=2)
    for _ in ("the redirect", "the link"):
        with pytest.raises(Unreadable, match="token goes nowhere else"):
            watch.poll()
    assert site.requests == []


@pytest.mark.parametrize("status", [403, 429])
def test_rate_limits_say_how_long_to_wait(hub, proxy, status):
    watch = Watching(hub)
    hub.slow_down(status, retry_after=17), hub.slow_down(status), hub.wait(minutes=10)
    hub.limit, hub.limit_status = 2, status
    for wait in (17, 60, 3000):
        with pytest.raises(Throttled) as throttled:
            watch.poll()
        assert throttled.value.wait == wait
    hub.wait(hours=1)
    assert watch.news() == []


def test_a_public_repository_needs_no_token_and_a_private_one_says_what_to_check(hub, proxy):
    watch = Watching(hub, connection={"read_token_env": None})
    proxy.open("New")
    assert (len(watch.news()), {seen.headers["Authorization"] for seen in hub.requests}) == (1, {None})
    proxy.private = True
    with pytest.raises(Missing, match=r"no acme/proxy\. Check the spelling and, if it is private, .* read_token_env"):
        watch.poll()


def test_a_token_that_may_not_read_pulls_is_named_and_not_taken_for_silence(hub, proxy):
    assert Watching(hub, listing="pulls").baseline.summary == "No recent pull requests"
    proxy.open("A pull", pull=True)
    proxy.private = True
    del hub.tokens[READ].may["pull_requests"]
    with pytest.raises(Unreadable, match="needs read access to Issues and Pull requests") as failed:
        Watching(hub, listing="pulls")
    assert failed.value.hopeless


def test_a_comment_on_a_hidden_issue_holds_up_nothing_else(hub, proxy):
    watch, spam = Watching(hub, edits=True), proxy.open("Cheap pills")
    spam.comment("Reported.")
    spam.hidden = True
    proxy.open("Real")
    assert ([title for title, _ in watch.news()], watch.news()) == (["#2 Real"], [])


def test_only_a_bad_or_unset_token_is_a_refusal(hub, proxy, monkeypatch):
    issue, watch = proxy.open("Slow"), Watching(hub, ONE)
    issue.delete()
    with pytest.raises(Missing, match="acme/proxy#1 was deleted"):
        watch.poll()
    proxy.private, hub.tokens[READ].may = True, {}
    with pytest.raises(Unreadable, match="needs read access to Issues") as failed:
        watch.poll()
    assert type(failed.value) is Unreadable
    hub.tokens.clear()
    with pytest.raises(Refusal, match="rejected the token in GITHUB_READ_TOKEN"):
        watch.poll()
    monkeypatch.delenv("GITHUB_READ_TOKEN")
    with pytest.raises(Refusal, match="GITHUB_READ_TOKEN, which is not set"):
        watch.poll()


def test_contains_and_ignore_read_all_of_a_long_issue_comment_and_release(hub, proxy):
    refund, text = Condition(test="contains", words=("refund",)), "Word.\n" * 10_000 + "A refund."
    watches = [Watching(hub, edits=True), Watching(hub, listing="releases")]
    ignoring = Watching(hub, ignore=["refund"])
    proxy.open("Long", text).comment(text), proxy.release("v1", text)
    changes = [change for watch in watches for change in watch.poll().changes]
    assert len(matching(refund, changes)) == 3
    assert ignoring.news() == []


def test_an_edit_at_the_end_of_a_long_text_is_told(hub, proxy):
    text = "\n".join(f"Line {number}" for number in range(1000))
    issue, release = proxy.open("Long", text), proxy.release("v1", text)
    of_issues, of_releases = Watching(hub, edits=True), Watching(hub, listing="releases", edits=True)
    issue.edit(body=f"{text}\nBreaking")
    release.body += "\nBreaking"
    assert of_issues.news() == [("#1 Long", "Description edited\nBreaking")]
    assert of_releases.news() == [("v1", "Description edited\nBreaking")]


def test_a_description_that_the_first_release_stored_in_part_is_no_edit(hub, proxy):
    issue = proxy.open("Long", "Word. " * 1000)
    watch = Watching(hub, edits=True)
    [kept] = KeptIssue.among(watch.items).values()
    watch.items = [kept.model_copy(update={"body": shorten(kept.body, 3000)}).item()]
    issue.comment("Me too")
    assert watch.news() == [("#1 Long", "Comment by bob\nMe too")]


def test_the_first_edit_of_an_issue_outside_the_copy_is_told(hub, proxy):
    old, watch = backlog(proxy, 150), Watching(hub, edits=True)
    old[0].edit(body="It loses data."), old[1].comment("Only a comment")
    assert watch.news() == [
        ("#1 Old 1", "Updated, perhaps in its description\nIt loses data."),
        ("#2 Old 2", "Comment by bob\nOnly a comment"),
    ]
    assert watch.news() == []


def test_what_a_person_does_from_the_tokens_account_is_told(hub, proxy):
    issue, watch = proxy.open("Slow"), Watching(hub, edits=True)
    issue.label("bug", by=BOT), issue.close(by=BOT), proxy.open("By hand", by=BOT)
    changes = watch.poll().changes
    assert [change.new for change in changes] == [
        f"Labels: bug (changed by {BOT})",
        f"closed as completed by {BOT}",
        f"Issue by {BOT}",
    ]
    assert not any(change.robot for change in changes)


@pytest.mark.parametrize("rows_in_time", [30, 10])
def test_releases_on_which_github_times_out_are_read_in_smaller_pages(hub, proxy, rows_in_time):
    hub.rows_in_time = rows_in_time
    for number in range(45):
        proxy.release(f"v{number}")
    watch = Watching(hub, listing="releases")
    assert len(watch.items) == 45
    proxy.release("backport", place=44)
    assert watch.news() == [("backport", "Release by carol")]
    assert 504 not in watch.statuses  # the size is remembered

    hub.rows_in_time = 100
    hub.wait(days=1)
    assert watch.news() == []
    assert watch.statuses.count(200) == 1


def test_a_time_out_in_the_middle_of_a_listing_skips_no_issue(hub, proxy):
    watch = Watching(hub)
    for _ in range(150):
        proxy.open("New")
    hub.fail(502, "&page=2")
    assert [title for title, _ in watch.news()] == [f"#{number} New" for number in range(1, 151)]


def test_a_time_out_at_every_size_fails_the_check(hub, proxy):
    watch = Watching(hub, listing="releases")
    hub.fail(504, times=10)
    with pytest.raises(Unreadable, match="answered 504"):
        watch.poll()
    assert len(hub.faults) == 7


def test_a_404_names_what_is_missing(hub, proxy):
    with pytest.raises(Missing, match=r"GitHub has no acme/other\. Check the spelling"):
        Watching(hub, "github:acme/other#3")
    with pytest.raises(Missing, match="acme/proxy has no #1"):
        Watching(hub, ONE)
    hub.fail(404, body=b"<html>Not found</html>")
    with pytest.raises(Unreadable, match="Is the connection's api_url right"):
        Watching(hub)

    watch = Watching(hub, listing="releases")
    hub.fail(404, "/releases", "Not Found")
    with pytest.raises(Unreadable, match=r"acme/proxy exists, but .* its releases.* access to Contents") as failed:
        watch.poll()
    assert not failed.value.hopeless


CONNECTION = GithubConnection(kind="github", users="everyone", only=("acme/*",))


@pytest.mark.parametrize("source", ["Acme/Proxy", "acme/proxy.git", "acme/proxy/", "ACME/proxy#012"])
def test_the_target_is_the_repository_in_lower_case(source):
    assert CONNECTION.target_of(Spec(source=f"github:{source}")) == "acme/proxy"


@pytest.mark.parametrize(
    ("source", "spec", "cause"),
    [
        *((source, {}, "is neither") for source in "acme acme/.. acme/a/../b acme/a?b acme/%2e acme/a#0".split()),
        ("rival/proxy", {}, "limited to acme/"),
        ("acme/a", {"select": "h1"}, "`select` is for pages"),
        ("acme/a", {"browser": True}, "`in browser` is for pages"),
        ("acme/a", {"condition": Condition(test="drops")}, "“when drops” means nothing"),
        ("acme/a", {"until_closed": True}, "needs one issue"),
        ("acme/a#1", {"listing": "pulls"}, "Leave out either"),
        ("acme/a#1", {"labels": ["bug"]}, "only one"),
        ("acme/a", {"listing": "releases", "labels": ["bug"]}, "no labels"),
        ("acme/a", {"listing": "releases", "then": Then(action="comment", connection="github")}, "not for releases"),
        ("acme/a", {"then": Then(action="reply", connection="github")}, "use `then comment`"),
        ("acme/a", {"then": Then(action="update", connection="board")}, "goes through “github”"),
    ],
)
def test_what_makes_no_sense_here_is_refused(source, spec, cause):
    with pytest.raises(Problem, match=cause):
        CONNECTION.check_reads("github", Spec(source=f"github:{source}", **spec))
