"""The state as GitHub's JSON, with every field that its OpenAPI description requires."""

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
    return f"{repository.hub.url}/repos/{repository.name}"


def user(github_server, login):
    if login is None:
        return None
    about = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User", "site_admin": False}
    node = _node(
        crc32(login.encode()), f"{github_server.url}/users/{quote(login)}", f"{WEB_URL}/{quote(login)}", USER_LINKS
    )
    return node | about | {"gravatar_id": ""}


def account(github_server, login):
    empty = dict.fromkeys("name company blog location email hireable bio".split())
    counts = dict.fromkeys("public_repos public_gists followers following".split(), 0)
    return (
        user(github_server, login)
        | empty
        | counts
        | {"created_at": timestamp(github_server.now), "updated_at": timestamp(github_server.now)}
    )


def repository(one):
    owner, name = one.name.split("/")
    return (
        _node(one.id, _api_url(one), f"{WEB_URL}/{one.name}", REPOSITORY_LINKS)
        | {"name": name, "full_name": one.name, "owner": user(one.hub, owner), "default_branch": "main"}
        | {"private": one.private, "archived": one.archived, "has_issues": True, "subscribers_count": 0}
        | dict.fromkeys("description homepage language mirror_url license".split())
        | dict.fromkeys("fork disabled has_projects has_wiki has_pages has_discussions has_downloads".split(), False)
        | dict.fromkeys(COUNT_FIELDS.split(), 0)
        | dict.fromkeys(("created_at", "updated_at", "pushed_at"), "2020-01-01T00:00:00Z")
    )


def label(owner, name):
    rest = {"name": name, "color": "ededed", "default": False}
    empty = dict.fromkeys(("description", "archived_at", "archived_by"))
    return _node(owner.labels[name], f"{_api_url(owner)}/labels/{quote(name, safe='')}") | rest | empty


def _issue_urls(one):
    kind = "pull" if one.pull else "issues"
    return f"{_api_url(one.repository)}/issues/{one.number}", f"{WEB_URL}/{one.repository.name}/{kind}/{one.number}"


def _author(owner, login):
    return {"user": user(owner.hub, login), "author_association": "MEMBER" if login in owner.members else "NONE"}


def issue(one):
    url, page = _issue_urls(one)
    pull = {"url": url.replace("/issues/", "/pulls/"), "html_url": page, "merged_at": timestamp(one.merged_at)}
    pull |= {"diff_url": f"{page}.diff", "patch_url": f"{page}.patch"}
    return (
        _node(one.id, url, page, "comments events labels")
        | _author(one.repository, one.by)
        | {"repository_url": _api_url(one.repository), "number": one.number, "title": one.title, "body": one.body}
        | {"state": one.state, "state_reason": one.reason, "locked": one.locked, "comments": len(one.comments)}
        | {"labels": [label(one.repository, name) for name in one.labels], "assignee": None, "milestone": None}
        | {name: timestamp(getattr(one, name)) for name in ("created_at", "updated_at", "closed_at")}
        | {"closed_by": user(one.hub, one.closed_by)}
        | ({"pull_request": pull} if one.pull else {})
    )


def pull(one):
    url, page = _issue_urls(one)
    owner = repository(one.repository)
    branch = {"label": "main", "ref": "main", "sha": "0" * 40, "repo": owner, "user": owner["owner"]}
    links = "comments commits statuses issue review_comments review_comment"
    return (
        issue(one)
        | _node(one.id, url.replace("/issues/", "/pulls/"), page, f"{links} diff patch")
        | {"_links": {name: {"href": url} for name in f"{links} html self".split()}, "head": branch, "base": branch}
        | {"merged_at": timestamp(one.merged_at), "merge_commit_sha": None, "auto_merge": None}
    )


def comment(one):
    url, page = _issue_urls(one.issue)
    return (
        _node(one.id, f"{_api_url(one.issue.repository)}/issues/comments/{one.id}", f"{page}#issuecomment-{one.id}")
        | _author(one.issue.repository, one.by)
        | {
            "issue_url": url,
            "body": one.body,
            "created_at": timestamp(one.created_at),
            "updated_at": timestamp(one.updated_at),
        }
    )


def event(one):
    return (
        _node(one.id, f"{_api_url(one.issue.repository)}/issues/events/{one.id}")
        | {"event": one.kind, "actor": user(one.issue.hub, one.by), "created_at": timestamp(one.at)}
        | dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app"))
        | one.more
    )


def release(owner, one):
    url = f"{_api_url(owner)}/releases/{one.id}"
    page = f"{WEB_URL}/{owner.name}/releases/tag/{quote(one.tag)}"
    asset = (
        _node(one.id, f"{_api_url(owner)}/releases/assets/{one.id}", urls="browser_download")
        | {"name": "build.zip", "state": "uploaded", "content_type": "application/zip", "size": 1}
        | {"download_count": one.downloads, "created_at": timestamp(one.at), "updated_at": timestamp(one.at)}
        | dict.fromkeys(("label", "uploader", "digest"))
    )
    return (
        _node(one.id, url, page, "assets upload tarball zipball")
        | {"tag_name": one.tag, "name": one.name, "body": one.body, "author": user(owner.hub, one.by)}
        | {"draft": one.draft, "prerelease": one.prerelease, "target_commitish": "main", "assets": [asset]}
        | {"created_at": timestamp(one.at), "published_at": None if one.draft else timestamp(one.at)}
    )
