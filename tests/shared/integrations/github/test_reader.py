"""The GitHub reader, polling the stand-in."""

import ssl
from datetime import timedelta

import pytest
import trustme

from shared import http
from shared.errors import UserError
from shared.integrations.github import client, reader
from shared.integrations.github.config import GitHubConnection
from shared.integrations.github.reader import GitHubReader, polling
from shared.integrations.github.reader.state import StoredIssue
from shared.reading.changes import Item
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.text import shorten
from shared.watches import AllowedAction, Condition, Spec
from tests.support.github import BOT_LOGIN, READ_TOKEN, GitHubServer
from tests.support.github.watcher import GitHubWatcher
from worker.checks.conditions import matching_changes

SINGLE_ISSUE = "github:acme/proxy#1"
MARKED_COMMENT = "Thanks.\n\n<!-- watchgate:943c521fd477774b -->"
CONNECTION = GitHubConnection(kind="github", users="everyone", only=("acme/*",))


@pytest.fixture
def github_server(monkeypatch):
    with GitHubServer("/api/v3") as github_server:
        for name, value in github_server.environment.items():
            monkeypatch.setenv(name, value)
        yield github_server


@pytest.fixture
def repo(github_server):
    return github_server.repository("Acme/Proxy", labels=["bug", "docs"])


def add_backlog(repo, count):
    issues = [repo.open(f"Old {number}") for number in range(1, count + 1)]
    repo.server.wait(days=1)
    repo.open("The last before the watch")
    return issues


def test_a_new_issue_is_reported_once_as_plain_text_and_the_backlog_is_not(github_server, repo):
    repo.open("Old")
    watch = GitHubWatcher(github_server)
    assert watch.baseline.changes == []
    assert watch.baseline.summary == "Latest: #1 Old (open)"
    repo.open("It  crashes", "<!-- Describe\r\nit -->\r\n\r\nOn a --> b\0\ud83d.\r\n\r\n" + "x" * 9000, labels=["bug"])
    repo.open("A pull", pull=True)
    [change] = watch.poll().changes
    assert change.kind == "appeared"
    assert change.title == "#2 It crashes"
    assert change.item == "issue:2"
    assert change.robot is False
    assert change.new.startswith("Issue by alice, labelled bug\nOn a --> b\ufffd\ufffd.\nxxx")
    assert change.new.endswith("x" * 9000)
    assert change.link == "https://github.example/Acme/Proxy/issues/2"
    assert watch.poll_changes() == []
    assert watch.throttle_calls == len(github_server.requests)
    assert sorted(GitHubReader.item_to_change(item).title for item in watch.items) == ["#1 Old", "#2 It crashes"]


def test_issues_opened_in_the_same_second_in_an_empty_repository_are_all_reported(github_server, repo):
    github_server.step = timedelta(0)
    watch = GitHubWatcher(github_server)
    for number in (1, 2):
        repo.open("Same", by=None)
        assert watch.poll_changes() == [(f"#{number} Same", "Issue by ghost")]


def test_a_listing_reports_closing_and_reopening_but_not_comments_or_edits(github_server, repo):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server)
    issue.comment("Me too")
    issue.edit("Very slow", "More")
    issue.label("bug")
    assert watch.poll_changes() == []
    issue.close("carol", "not_planned")
    assert [(change.old, change.new) for change in watch.poll().changes] == [("open", "closed as not planned by carol")]
    issue.reopen("dave")
    assert watch.poll_changes() == [("#1 Very slow", "reopened by dave")]


def test_merged_and_closed_pull_requests_are_reported_and_those_of_bots_are_marked(github_server, repo):
    first = repo.open("Fix", pull=True)
    watch = GitHubWatcher(github_server, listing="pulls")
    first.close("alice")
    repo.open("An issue")
    repo.open("Bump", by="dependabot[bot]", pull=True).merge()
    assert [(change.new, change.robot) for change in watch.poll().changes] == [
        ("closed without merging by alice", False),
        ("Pull request by dependabot[bot]", True),
        ("merged by carol", False),
    ]


def test_with_edits_a_listing_reports_comments_titles_labels_and_changed_lines(github_server, repo):
    issue = repo.open("Slow", "One\nTwo")
    pull = repo.open("Fix", pull=True)
    comment = issue.comment("Backlog")
    watch = GitHubWatcher(github_server, edits=True)
    issue.edit("Very slow", "One\nThree")
    issue.label("bug")
    comment.edit("Mended")
    issue.comment("New")
    pull.comment("Elsewhere")
    assert [(change.old, change.new) for change in watch.poll().changes] == [
        ("Labels: none", "Labels: bug (changed by carol)"),
        ("Title: Slow", "Title: Very slow"),
        ("Two", "Description edited\nThree"),
        ("", "Edited comment by bob\nMended"),
        ("", "Comment by bob\nNew"),
    ]
    assert watch.poll_changes() == []
    assert watch.poll_changes() == []
    assert watch.statuses == [304, 304]


@pytest.mark.parametrize(
    ("filters", "reported"),
    [
        ({"labels": ["BUG", "other"]}, [1]),
        ({"senders": ["@Alice"]}, [1, 3]),
        ({"senders": ["dependabot"]}, [2]),
        ({"subjects": ["rag"]}, [1]),
        ({"ignore": ["bump *", "WIP"]}, [1]),
    ],
)
def test_filters_select_by_label_sender_title_and_ignored_words(github_server, repo, filters, reported):
    watch = GitHubWatcher(github_server, **filters)
    repo.open("RAG fails", labels=["bug"])
    repo.open("Bump it", by="dependabot[bot]")
    repo.open("Storage", "wip")
    poll = watch.poll()
    assert [int(change.facts["number"]) for change in poll.changes] == reported
    assert len(poll.filtered) == 3 - len(reported)


def test_an_issue_is_reported_once_when_it_gets_the_watched_label_later(github_server, repo):
    old = add_backlog(repo, 150)
    old[1].label("bug")
    for issue in old[2:]:
        issue.comment("Pushes the first two off the page")
    watch = GitHubWatcher(github_server, labels=["bug"])
    new = repo.open("New")
    assert watch.poll_changes() == []
    github_server.wait(hours=1)
    new.label("bug", by="triage[bot]")
    old[0].label("bug")
    old[1].label("docs")
    assert [(change.title, change.new, change.robot) for change in watch.poll().changes] == [
        ("#152 New", "Labelled bug by triage[bot]\nIssue by alice, labelled bug", False),
        ("#1 Old 1", "Labelled bug by carol\nIssue by alice, labelled bug", False),
    ]
    new.comment("More")
    assert watch.poll_changes() == []


def test_the_baseline_of_fifty_thousand_issues_takes_two_requests_and_an_updated_issue_is_not_new(github_server, repo):
    closed = repo.open("Closed long ago")
    closed.close()
    old = add_backlog(repo, 50_000)
    watch = GitHubWatcher(github_server)
    assert watch.statuses == [200, 200]
    old[0].comment("Still there?")
    old[1].close()
    closed.reopen("bob")
    assert watch.poll_changes() == [
        ("#3 Old 2", "closed as completed by carol"),
        ("#1 Closed long ago", "reopened by bob"),
    ]


def test_a_thousand_new_issues_are_all_reported_and_the_next_check_costs_no_quota(github_server, repo):
    watch = GitHubWatcher(github_server)
    issues = [repo.open("New") for _ in range(1000)]
    assert [title for title, _ in watch.poll_changes()] == [f"#{number} New" for number in range(1, 1001)]
    used = github_server.used[BOT_LOGIN]
    assert watch.poll().items_to_store is None
    assert watch.statuses == [304]
    assert github_server.used[BOT_LOGIN] == used
    assert len(watch.items) == polling.MAX_STORED_ISSUES
    issues[0].comment("No longer stored, but that does not make it new")
    assert watch.poll_changes() == []


@pytest.mark.parametrize("event", ["touched", "deleted"])
def test_no_issue_is_lost_that_moves_between_pages_during_the_check(github_server, repo, event):
    watch = GitHubWatcher(github_server)
    issues = [repo.open("New") for _ in range(150)]
    github_server.before_request(
        "&page=2", issues[-1].delete if event == "deleted" else lambda: issues[0].comment("Up")
    )
    assert sorted(watch.poll_changes() + watch.poll_changes()) == sorted(
        (f"#{number} New", "Issue by alice") for number in range(1, 151)
    )


def test_an_issue_that_github_lists_late_is_caught_by_the_overlap(github_server, repo):
    watch = GitHubWatcher(github_server)
    late = repo.open("Late")
    repo.open("Prompt")
    github_server.before_request("/issues?", lambda: repo.issues.pop(1))
    assert watch.poll_changes() == [("#2 Prompt", "Issue by alice")]
    repo.issues[1] = late
    assert watch.poll_changes() == [("#1 Late", "Issue by alice")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda github_server: github_server.fail(500, "&page=2"), "answered 500"),
        (lambda github_server: github_server.drop("&page=2"), "was incomplete"),
        (lambda github_server: github_server.fail(200, "&page=2", b"[", {"Content-Length": 900}), "was incomplete"),
        (
            lambda github_server: github_server.fail(200, "&page=2", b"<html>Sign in</html>"),
            "not what GitHub's API sends",
        ),
        (lambda github_server: github_server.fail(200, "&page=2", b'[{"id": 1}]'), "not what GitHub's API sends"),
    ],
)
def test_an_interrupted_listing_fails_the_check_and_loses_nothing(github_server, repo, fault, cause):
    watch = GitHubWatcher(github_server)
    for _ in range(101):
        repo.open("New")
    fault(github_server)
    with pytest.raises(SourceError, match=cause) as raised:
        watch.poll()
    assert raised.value.permanent is False
    assert len(watch.poll_changes()) == 101


def test_time_size_and_pages_have_limits(github_server, repo, monkeypatch):
    watch = GitHubWatcher(github_server)
    for _ in range(101):
        repo.open("New")
    for module, limit, value, cause in [
        (client, "MAX_LISTED_ROWS", 100, "more than 100 entries"),
        (http, "MAX_RESPONSE_BYTES", 10_000, "limit of 0.01 MB"),
        (reader, "POLL_TIMEOUT", 0.2, "limit of 0.2 seconds"),
    ]:
        monkeypatch.setattr(module, limit, value)
        if limit == "POLL_TIMEOUT":
            github_server.hang()
        with pytest.raises(SourceError, match=cause):
            watch.poll()


def test_one_issue_is_followed_until_it_is_closed(github_server, repo):
    issue = repo.open("Slow", "One")
    first = issue.comment("Backlog")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE, until_closed=True, senders=["bob"])
    assert watch.baseline.summary == "#1 Slow (open)"
    assert watch.baseline.end_reason is None
    assert watch.poll_changes() == []
    issue.edit("Very slow", "Two")
    issue.label("bug")
    first.edit("Typo")
    issue.comment("Hm", by="eve")
    assert [new for _, new in watch.poll_changes()] == ["Labels: bug (changed by carol)", "Title: Very slow"]
    assert watch.poll_changes() == []
    assert watch.poll_changes() == []
    assert watch.statuses == [304, 304]
    last = issue.comment("Fixed in 2.1")
    issue.close()
    poll = watch.poll()
    assert [change.new for change in poll.changes] == ["closed as completed by carol", "Comment by bob\nFixed in 2.1"]
    assert poll.end_reason == "the issue was closed"
    assert poll.changes[1].link.endswith(f"#issuecomment-{last.id}")


def test_a_pull_that_is_merged_already_ends_the_watch_at_once(github_server, repo):
    repo.open("Fix", pull=True).merge()
    assert (
        GitHubWatcher(github_server, SINGLE_ISSUE, until_closed=True).baseline.end_reason
        == "the pull request was merged"
    )
    assert GitHubWatcher(github_server, SINGLE_ISSUE).baseline.end_reason is None


def test_a_comment_after_a_full_page_of_comments_is_reported(github_server, repo):
    github_server.step = timedelta(0)
    issue = repo.open("Busy")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE)
    for count in (100, 0, 1, 0):
        for _ in range(count):
            issue.comment("+1")
        assert len(watch.poll_changes()) == count


def test_a_strangers_copy_of_our_marker_hides_nothing(github_server, repo):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE)
    issue.comment(MARKED_COMMENT, by=BOT_LOGIN)
    issue.comment(MARKED_COMMENT, by="eve")
    issue.comment("By hand", by=BOT_LOGIN)
    issue.comment("Yes.\n" + MARKED_COMMENT.replace("\n", "\n> "), by="carol")
    reported = [(change.new.partition("\n")[0], change.robot) for change in watch.poll().changes]
    assert reported == [("Comment by eve", True), (f"Comment by {BOT_LOGIN}", False), ("Comment by carol", False)]


def test_without_a_read_token_our_comment_is_recognised_by_its_marker_and_membership(github_server, repo):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE, {"read_token_env": None})
    repo.members.add(BOT_LOGIN)
    issue.comment(MARKED_COMMENT, by=BOT_LOGIN)
    assert watch.poll_changes() == []


def test_releases_exclude_prereleases_and_drafts_but_include_promotions_and_backports(github_server, repo):
    github_server.tokens[READ_TOKEN].permissions["contents"] = "write"  # this permission makes drafts visible
    repo.release("v2.0.0")
    stable = GitHubWatcher(github_server, listing="releases")
    both = GitHubWatcher(github_server, listing="prereleases")
    candidate = repo.release("v2.1.0", prerelease=True)
    draft = repo.release("v3", "Notes", name="Big", draft=True)
    assert stable.baseline.summary == "Latest: v2.0.0"
    assert stable.poll_changes() == []
    assert both.poll_changes() == [("v2.1.0", "Pre-release by carol")]
    assert [change.title for change in map(GitHubReader.item_to_change, stable.items) if change] == ["v2.0.0"]
    candidate.prerelease = draft.draft = False
    repo.release("v1.8.9", place=3)
    reported = [("v2.1.0", "Release, until now a pre-release"), ("v3 – Big", "Release by carol\nNotes")]
    assert stable.poll_changes() == both.poll_changes() == [*reported, ("v1.8.9", "Release by carol")]
    assert stable.poll_changes() == []
    assert stable.statuses == [304]


def test_edited_release_notes_are_reported_only_with_edits(github_server, repo):
    release = repo.release("v1", "Faster")
    quiet = GitHubWatcher(github_server, listing="releases")
    watch = GitHubWatcher(github_server, listing="releases", edits=True)
    release.body += "\nSafer"
    assert quiet.poll_changes() == []
    assert watch.poll_changes() == [("v1", "Release notes edited\nSafer")]


def test_new_only_leaves_out_closings(github_server, repo):
    watch = GitHubWatcher(github_server, new_only=True)
    repo.open("Brief").close()
    assert watch.poll_changes() == [("#1 Brief", "Issue by alice")]


def test_an_enterprise_certificate_is_verified(monkeypatch, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    github_server = GitHubServer("/api/v3")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    github_server.socket = context.wrap_socket(github_server.socket, server_side=True)
    github_server.url = github_server.url.replace("http", "https")
    monkeypatch.setattr(http, "shared_ssl_context", http.shared_ssl_context.__wrapped__)
    with github_server:
        github_server.repository("acme/proxy")
        with pytest.raises(SourceError, match="certificate is not trusted"):
            GitHubWatcher(github_server, connection={"read_token_env": None})
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert GitHubWatcher(github_server, connection={"read_token_env": None}).baseline.summary == "No recent issues"


def test_many_releases_take_two_requests_and_one_deep_in_the_list_is_found(github_server, repo):
    releases = [repo.release(f"v{number}", prerelease=number == 300) for number in range(520)]
    watch = GitHubWatcher(github_server, listing="releases")
    releases[-1].downloads += 1
    assert watch.poll_changes() == []
    assert watch.statuses == [200, 304]
    assert watch.poll_changes() == []
    assert watch.statuses == [304, 304]
    del repo.releases[:2]
    repo.release("backport", place=250)
    assert watch.poll_changes() == [("backport", "Release by carol")]
    releases[300].prerelease = False
    github_server.wait(days=1)
    assert watch.poll_changes() == [("v300", "Release, until now a pre-release")]


@pytest.mark.parametrize(
    ("source", "spec"), [(SINGLE_ISSUE, {}), (SINGLE_ISSUE[:-2], {}), (SINGLE_ISSUE[:-2], {"listing": "releases"})]
)
def test_a_renamed_repository_is_followed_and_the_rename_is_reported_once(github_server, repo, source, spec):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, source, {"only": ["acme/*"]}, **spec)
    repo.rename("Acme/Gateway")
    issue.close()
    repo.release("v1")
    poll = watch.poll()
    number = "#1" if source == SINGLE_ISSUE else ""
    assert poll.remark == f"acme/proxy{number} is now acme/gateway{number}, and the watch follows it."
    assert len(poll.changes) == 1
    assert watch.poll().remark is None
    assert 301 not in watch.statuses


def test_a_transferred_issue_is_followed(github_server, repo):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE)
    other = github_server.repository("acme/other")
    other.open("First")
    issue.transfer(other)
    issue.comment("Moved")
    [change] = watch.poll().changes
    assert change.new == "Comment by bob\nMoved"
    assert change.facts["repository"] == "acme/other"
    assert change.facts["number"] == "2"


def test_a_renamed_repository_is_not_followed_outside_the_allowed_list(github_server, repo):
    watch = GitHubWatcher(github_server, connection={"only": ["acme/*"]})
    repo.rename("rival/proxy")
    with pytest.raises(SourceError, match=r"acme/proxy has moved.*limited to acme/\*, not rival/proxy"):
        watch.poll()
    assert not [
        request for request in github_server.requests if f"/{repo.id}/issues" in request.path or "rival" in request.path
    ]


def test_the_token_follows_neither_a_redirect_nor_a_link_to_another_origin(github_server, repo, site):
    watch = GitHubWatcher(github_server)
    for _ in range(101):
        repo.open("New")
    github_server.link_url = site.url()
    github_server.fail(302, headers={"Location": site.url("/elsewhere")}, times=2)
    for _ in ("the redirect", "the link"):
        with pytest.raises(SourceError, match="token is never sent elsewhere"):
            watch.poll()
    assert site.requests == []


@pytest.mark.parametrize("status", [403, 429])
def test_rate_limits_say_how_long_to_wait(github_server, repo, status):
    watch = GitHubWatcher(github_server)
    github_server.secondary_rate_limit(status, retry_after=17)
    github_server.secondary_rate_limit(status)
    github_server.wait(minutes=10)
    github_server.limit = 2
    github_server.limit_status = status
    for wait in (17, 60, 3000):
        with pytest.raises(SourceRateLimitError) as raised:
            watch.poll()
        assert raised.value.wait == wait
    github_server.wait(hours=1)
    assert watch.poll_changes() == []


def test_a_public_repository_needs_no_token_and_a_private_one_says_what_to_check(github_server, repo):
    watch = GitHubWatcher(github_server, connection={"read_token_env": None})
    repo.open("New")
    assert len(watch.poll_changes()) == 1
    assert {request.headers["Authorization"] for request in github_server.requests} == {None}
    repo.private = True
    with pytest.raises(
        SourceMissingError, match=r"no acme/proxy\. Check the spelling and, if it is private, .* read_token_env"
    ):
        watch.poll()


def test_a_token_that_cannot_read_pull_requests_causes_an_error_instead_of_an_empty_list(github_server, repo):
    assert GitHubWatcher(github_server, listing="pulls").baseline.summary == "No recent pull requests"
    repo.open("A pull", pull=True)
    repo.private = True
    del github_server.tokens[READ_TOKEN].permissions["pull_requests"]
    with pytest.raises(SourceError, match="needs read access to Issues and Pull requests") as raised:
        GitHubWatcher(github_server, listing="pulls")
    assert raised.value.permanent


def test_a_comment_on_a_hidden_issue_does_not_block_other_changes(github_server, repo):
    watch = GitHubWatcher(github_server, edits=True)
    spam = repo.open("Cheap pills")
    spam.comment("Reported.")
    spam.hidden = True
    repo.open("Real")
    assert [title for title, _ in watch.poll_changes()] == ["#2 Real"]
    assert watch.poll_changes() == []


def test_only_a_bad_or_unset_token_is_an_auth_error(github_server, repo, monkeypatch):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, SINGLE_ISSUE)
    issue.delete()
    with pytest.raises(SourceMissingError, match="acme/proxy#1 was deleted"):
        watch.poll()
    repo.private = True
    github_server.tokens[READ_TOKEN].permissions = {}
    with pytest.raises(SourceError, match="needs read access to Issues") as raised:
        watch.poll()
    assert type(raised.value) is SourceError
    github_server.tokens.clear()
    with pytest.raises(SourceAuthError, match="rejected the token in GITHUB_READ_TOKEN"):
        watch.poll()
    monkeypatch.delenv("GITHUB_READ_TOKEN")
    with pytest.raises(SourceAuthError, match="GITHUB_READ_TOKEN, which is not set"):
        watch.poll()


def test_contains_and_ignore_read_all_of_a_long_issue_comment_and_release(github_server, repo):
    refund = Condition(test="contains", words=("refund",))
    text = "Word.\n" * 10_000 + "A refund."
    watches = [GitHubWatcher(github_server, edits=True), GitHubWatcher(github_server, listing="releases")]
    ignoring = GitHubWatcher(github_server, ignore=["refund"])
    repo.open("Long", text).comment(text)
    repo.release("v1", text)
    changes = [change for watch in watches for change in watch.poll().changes]
    assert len(matching_changes(refund, changes)) == 3
    assert ignoring.poll_changes() == []


def test_an_edit_at_the_end_of_a_long_text_is_reported(github_server, repo):
    text = "\n".join(f"Line {number}" for number in range(1000))
    issue = repo.open("Long", text)
    release = repo.release("v1", text)
    issue_watch = GitHubWatcher(github_server, edits=True)
    release_watch = GitHubWatcher(github_server, listing="releases", edits=True)
    issue.edit(body=f"{text}\nBreaking")
    release.body += "\nBreaking"
    assert issue_watch.poll_changes() == [("#1 Long", "Description edited\nBreaking")]
    assert release_watch.poll_changes() == [("v1", "Release notes edited\nBreaking")]


def test_a_description_that_the_first_release_truncated_does_not_count_as_edited(github_server, repo):
    issue = repo.open("Long", "Word. " * 1000)
    watch = GitHubWatcher(github_server, edits=True)
    [stored] = StoredIssue.from_items(watch.items).values()
    watch.items = [stored.model_copy(update={"body": shorten(stored.body, 3000)}).to_item()]
    issue.comment("Me too")
    assert watch.poll_changes() == [("#1 Long", "Comment by bob\nMe too")]


def test_the_first_edit_of_an_issue_that_is_not_stored_is_reported(github_server, repo):
    old = add_backlog(repo, 150)
    watch = GitHubWatcher(github_server, edits=True)
    old[0].edit(body="It loses data.")
    old[1].comment("Only a comment")
    assert watch.poll_changes() == [
        ("#1 Old 1", "Updated, perhaps in its description\nIt loses data."),
        ("#2 Old 2", "Comment by bob\nOnly a comment"),
    ]
    assert watch.poll_changes() == []


def test_manual_changes_from_the_tokens_account_are_reported(github_server, repo):
    issue = repo.open("Slow")
    watch = GitHubWatcher(github_server, edits=True)
    issue.label("bug", by=BOT_LOGIN)
    issue.close(by=BOT_LOGIN)
    repo.open("By hand", by=BOT_LOGIN)
    changes = watch.poll().changes
    assert [change.new for change in changes] == [
        f"Labels: bug (changed by {BOT_LOGIN})",
        f"closed as completed by {BOT_LOGIN}",
        f"Issue by {BOT_LOGIN}",
    ]
    assert not any(change.robot for change in changes)


@pytest.mark.parametrize("rows_in_time", [30, 10])
def test_releases_on_which_github_times_out_are_read_in_smaller_pages(github_server, repo, rows_in_time):
    github_server.max_rows_before_timeout = rows_in_time
    for number in range(45):
        repo.release(f"v{number}")
    watch = GitHubWatcher(github_server, listing="releases")
    assert len(watch.items) == 45
    repo.release("backport", place=44)
    assert watch.poll_changes() == [("backport", "Release by carol")]
    assert 504 not in watch.statuses  # the size is remembered

    github_server.max_rows_before_timeout = 100
    github_server.wait(days=1)
    assert watch.poll_changes() == []
    assert watch.statuses.count(200) == 1


def test_a_timeout_in_the_middle_of_a_listing_skips_no_issue(github_server, repo):
    watch = GitHubWatcher(github_server)
    for _ in range(150):
        repo.open("New")
    github_server.fail(502, "&page=2")
    assert [title for title, _ in watch.poll_changes()] == [f"#{number} New" for number in range(1, 151)]


def test_a_timeout_at_every_page_size_fails_the_check(github_server, repo):
    watch = GitHubWatcher(github_server, listing="releases")
    github_server.fail(504, times=10)
    with pytest.raises(SourceError, match="answered 504"):
        watch.poll()
    assert len(github_server.faults) == 7


def test_a_404_names_what_is_missing(github_server, repo):
    with pytest.raises(SourceMissingError, match=r"GitHub has no acme/other\. Check the spelling"):
        GitHubWatcher(github_server, "github:acme/other#3")
    with pytest.raises(SourceMissingError, match="acme/proxy has no #1"):
        GitHubWatcher(github_server, SINGLE_ISSUE)
    github_server.fail(404, body=b"<html>Not found</html>")
    with pytest.raises(SourceError, match="Is the connection's api_url right"):
        GitHubWatcher(github_server)

    watch = GitHubWatcher(github_server, listing="releases")
    github_server.fail(404, "/releases", "Not Found")
    with pytest.raises(SourceError, match=r"acme/proxy exists, but .* its releases.* access to Contents") as raised:
        watch.poll()
    assert not raised.value.permanent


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
        ("acme/a", {"condition": Condition(test="drops")}, "“when drops” does not apply"),
        ("acme/a", {"until_closed": True}, "needs one issue"),
        ("acme/a#1", {"listing": "pulls"}, "Leave out either"),
        ("acme/a#1", {"labels": ["bug"]}, "is a single one"),
        ("acme/a", {"listing": "releases", "labels": ["bug"]}, "no labels"),
        (
            "acme/a",
            {"listing": "releases", "then": AllowedAction(action="comment", connection="github")},
            "not for releases",
        ),
        ("acme/a", {"then": AllowedAction(action="reply", connection="github")}, "use `then comment`"),
        ("acme/a", {"then": AllowedAction(action="update", connection="board")}, "goes through “github”"),
    ],
)
def test_invalid_sources_and_unsupported_clauses_are_refused(source, spec, cause):
    with pytest.raises(UserError, match=cause):
        CONNECTION.check_can_read("github", Spec(source=f"github:{source}", **spec))


@pytest.mark.parametrize("stored", ["now", "by the first release", "not at all"])
def test_a_draft_that_becomes_ready_is_reported_once(github_server, repo, stored):
    draft = repo.open("Retry", pull=True, draft=True)
    other = repo.open("Cache", pull=True, draft=True)
    other.set_draft(False)
    watcher = GitHubWatcher(github_server, listing="pulls")
    if stored == "not at all":
        watcher.items = []
    elif stored == "by the first release":
        issues = StoredIssue.from_items(watcher.items).values()
        watcher.items = [
            Item(id=issue.id, text=issue.title, marks={"kept": issue.model_dump_json(exclude={"draft"})})
            for issue in issues
        ]
    draft.set_draft(False, by="bob")
    other.comment("Looks good")
    assert watcher.poll_changes() == [(f"#{draft.number} Retry", "marked ready for review by bob")]
    draft.comment("Thanks")
    assert watcher.poll_changes() == []


def test_a_return_to_draft_is_reported_only_with_edits(github_server, repo):
    watchers = [GitHubWatcher(github_server, listing="pulls", edits=edits) for edits in (False, True)]
    pull = repo.open("Retry", pull=True, draft=True)
    assert [watcher.poll().changes[0].new for watcher in watchers] == ["Draft pull request by alice"] * 2
    pull.set_draft(False)
    assert [len(watcher.poll_changes()) for watcher in watchers] == [1, 1]
    pull.set_draft(True)
    assert [[new for _, new in watcher.poll_changes()] for watcher in watchers] == [[], ["made a draft by alice"]]


def test_a_release_that_is_made_again_is_news_only_with_other_notes(github_server, repo):
    repo.release("nightly", "Latest build", prerelease=True)
    watcher = GitHubWatcher(github_server, listing="prereleases")

    def make_again(notes, tag="nightly", prerelease=True):
        repo.releases.clear()
        assert watcher.poll_changes() == []
        repo.release(tag, notes, prerelease=prerelease)
        return [new for _, new in watcher.poll_changes()]

    assert make_again("Latest build\r\n") == []
    assert make_again("Fixes the crash") == [
        "Pre-release by carol, replacing nightly with changed notes\nFixes the crash"
    ]
    assert make_again("Fixes the crash") == []
    assert len(watcher.items) == 1
    assert make_again("Fixes the crash", prerelease=False) == ["Release, until now a pre-release\nFixes the crash"]
    assert make_again("Fixes the crash", tag="v2") == ["Pre-release by carol\nFixes the crash"]
