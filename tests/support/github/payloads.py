"""Render the stand-in's state as GitHub's JSON, with every field that the OpenAPI description requires."""

from urllib.parse import quote
from zlib import crc32

WEB_URL = "https://github.example"
USER_LINKS = "avatar events followers following gists organizations received_events repos starred subscriptions"
REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
    "downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription "
    "tags teams trees clone git ssh svn"
)
COUNT_FIELDS = (
    "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count"
)


def timestamp(moment):
    return moment and f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _node(id_, url, html_url=None, urls=""):
    links = {f"{name}_url": f"{url}/{name}" for name in urls.split()}
    return {"id": id_, "node_id": f"N_{id_}", "url": url} | links | ({"html_url": html_url} if html_url else {})


def _api_url(repository):
    return f"{repository.server.url}/repos/{repository.name}"


def user(github_server, login):
    if login is None:
        return None
    fields = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User", "site_admin": False}
    node = _node(
        crc32(login.encode()), f"{github_server.url}/users/{quote(login)}", f"{WEB_URL}/{quote(login)}", USER_LINKS
    )
    return node | fields | {"gravatar_id": ""}


def account(github_server, login):
    empty = dict.fromkeys("name company blog location email hireable bio".split())
    counts = dict.fromkeys("public_repos public_gists followers following".split(), 0)
    return (
        user(github_server, login)
        | empty
        | counts
        | {"created_at": timestamp(github_server.now), "updated_at": timestamp(github_server.now)}
    )


def repository(repo):
    owner, name = repo.name.split("/")
    return (
        _node(repo.id, _api_url(repo), f"{WEB_URL}/{repo.name}", REPOSITORY_LINKS)
        | {"name": name, "full_name": repo.name, "owner": user(repo.server, owner), "default_branch": "main"}
        | {"private": repo.private, "archived": repo.archived, "has_issues": True, "subscribers_count": 0}
        | dict.fromkeys("description homepage language mirror_url license".split())
        | dict.fromkeys("fork disabled has_projects has_wiki has_pages has_discussions has_downloads".split(), False)
        | dict.fromkeys(COUNT_FIELDS.split(), 0)
        | dict.fromkeys(("created_at", "updated_at", "pushed_at"), "2020-01-01T00:00:00Z")
    )


def label(repo, name):
    fields = {"name": name, "color": "ededed", "default": False}
    empty = dict.fromkeys(("description", "archived_at", "archived_by"))
    return _node(repo.labels[name], f"{_api_url(repo)}/labels/{quote(name, safe='')}") | fields | empty


def _issue_urls(issue):
    kind = "pull" if issue.pull else "issues"
    return (
        f"{_api_url(issue.repository)}/issues/{issue.number}",
        f"{WEB_URL}/{issue.repository.name}/{kind}/{issue.number}",
    )


def _author(repo, login):
    return {"user": user(repo.server, login), "author_association": "MEMBER" if login in repo.members else "NONE"}


def issue(issue):
    url, page = _issue_urls(issue)
    pull = {"url": url.replace("/issues/", "/pulls/"), "html_url": page, "merged_at": timestamp(issue.merged_at)}
    pull |= {"diff_url": f"{page}.diff", "patch_url": f"{page}.patch"}
    return (
        _node(issue.id, url, page, "comments events labels")
        | _author(issue.repository, issue.by)
        | {
            "repository_url": _api_url(issue.repository),
            "number": issue.number,
            "title": issue.title,
            "body": issue.body,
        }
        | {"state": issue.state, "state_reason": issue.reason, "locked": issue.locked, "comments": len(issue.comments)}
        | {"labels": [label(issue.repository, name) for name in issue.labels], "assignee": None, "milestone": None}
        | {name: timestamp(getattr(issue, name)) for name in ("created_at", "updated_at", "closed_at")}
        | {"assignees": [user(issue.server, login) for login in issue.assignees]}
        | {"closed_by": user(issue.server, issue.closed_by)}
        | ({"pull_request": pull, "draft": issue.draft} if issue.pull else {})
    )


def pull(pull_request):
    url, page = _issue_urls(pull_request)
    repo = repository(pull_request.repository)
    branch = {"label": "main", "ref": "main", "sha": "0" * 40, "repo": repo, "user": repo["owner"]}
    links = "comments commits statuses issue review_comments review_comment"
    return (
        issue(pull_request)
        | _node(pull_request.id, url.replace("/issues/", "/pulls/"), page, f"{links} diff patch")
        | {"_links": {name: {"href": url} for name in f"{links} html self".split()}, "head": branch, "base": branch}
        | {"merged_at": timestamp(pull_request.merged_at), "merge_commit_sha": None, "auto_merge": None}
    )


def comment(comment):
    url, page = _issue_urls(comment.issue)
    return (
        _node(
            comment.id,
            f"{_api_url(comment.issue.repository)}/issues/comments/{comment.id}",
            f"{page}#issuecomment-{comment.id}",
        )
        | _author(comment.issue.repository, comment.by)
        | {
            "issue_url": url,
            "body": comment.body,
            "created_at": timestamp(comment.created_at),
            "updated_at": timestamp(comment.updated_at),
        }
    )


def event(event):
    return (
        _node(event.id, f"{_api_url(event.issue.repository)}/issues/events/{event.id}")
        | {"event": event.kind, "actor": user(event.issue.server, event.by), "created_at": timestamp(event.at)}
        | dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app"))
        | event.extra_fields
    )


def release(repo, release):
    url = f"{_api_url(repo)}/releases/{release.id}"
    page = f"{WEB_URL}/{repo.name}/releases/tag/{quote(release.tag)}"
    asset = (
        _node(release.id, f"{_api_url(repo)}/releases/assets/{release.id}", urls="browser_download")
        | {"name": "build.zip", "state": "uploaded", "content_type": "application/zip", "size": 1}
        | {
            "download_count": release.downloads,
            "created_at": timestamp(release.at),
            "updated_at": timestamp(release.at),
        }
        | dict.fromkeys(("label", "uploader", "digest"))
    )
    return (
        _node(release.id, url, page, "assets upload tarball zipball")
        | {"tag_name": release.tag, "name": release.name, "body": release.body, "author": user(repo.server, release.by)}
        | {"draft": release.draft, "prerelease": release.prerelease, "target_commitish": "main", "assets": [asset]}
        | {"created_at": timestamp(release.at), "published_at": None if release.draft else timestamp(release.at)}
    )
