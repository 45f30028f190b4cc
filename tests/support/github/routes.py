"""The stand-in's endpoints. Unlike GitHub, they reject unknown parameters, so that a typo fails a test."""

import json
import re
from datetime import datetime
from functools import partial
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github import payloads

STATE_REASONS = ("completed", "not_planned", "duplicate", "reopened")
ISSUE_PATH = r"/issues/(\d+)"
COMMENT_PATH = r"/issues/comments/(\d+)"


class Reply(Exception):
    """A response, which an endpoint can return or raise. A status of None drops the connection."""

    def __init__(self, status, body=None, headers=None):
        error = {"message": body, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
        self.status = status
        self.body = error if isinstance(body, str) else body
        self.headers = headers or {}


class ApiCall:
    """Handles one request."""

    def __init__(self, github_server, token, method, target, body):
        self.server = github_server
        self.token = token
        self.method = method
        self.body = body
        self.path = urlsplit(target).path
        self.query = dict(parse_qsl(urlsplit(target).query))

    def reply(self):
        if (self.method, self.path) == ("GET", "/user"):
            if not self.token:
                raise Reply(401, "Requires authentication")
            if self.token.login.endswith("[bot]"):
                raise Reply(403, "Resource not accessible by integration")
            return Reply(200, payloads.account(self.server, self.token.login))
        path_match = re.fullmatch(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)", self.path)
        if not path_match:
            raise Reply(404, "Not Found")
        self.rest = path_match[3]  # the path after the repository
        self.repository = self._repository((path_match[1] or "").lower(), path_match[2], self.rest)
        for (method, pattern), (endpoint, permission) in ROUTES.items():
            if method == self.method and (match := re.fullmatch(pattern, self.rest)):
                self._require_permission(permission)
                return endpoint(self, *map(unquote, match.groups()))
        raise Reply(404, "Not Found")

    def _repository(self, name, id_, rest):
        visible = [repo for repo in self.server.repositories if self.token or not repo.private]
        if repository := next((repo for repo in visible if repo.name.lower() == name or str(repo.id) == id_), None):
            return repository
        if repository := next((repo for repo in visible if name in repo.former_names), None):
            raise self._redirect(repository, rest)
        raise Reply(404, "Not Found")

    def _redirect(self, repository, rest):
        url = f"{self.server.url}/repositories/{repository.id}{rest}"
        if self.query:
            url += f"?{urlencode(self.query)}"
        return Reply(301 if self.method == "GET" else 307, "Moved Permanently", {"Location": url})

    def _is_listed(self, issue):
        """GitHub silently omits a private repository's pull requests if the token may not read them."""
        return not (issue.pull and self.repository.private and "pull_requests" not in self.token.permissions)

    def _require_permission(self, permission):
        level = "read" if self.method == "GET" else "write"
        if level == "read" and not (self.repository.private and permission):
            return
        if not self.token:
            raise Reply(401, "Requires authentication")
        if self.token.permissions.get(permission) not in (level, "write"):
            needs = {"X-Accepted-GitHub-Permissions": f"{permission}={level}"}
            raise Reply(403, "Resource not accessible by personal access token", needs)
        if level == "write" and self.repository.archived:
            raise Reply(403, "Repository was archived so is read-only.")

    def _json(self, **fields):
        try:
            body = json.loads(self.body)
        except ValueError:
            raise Reply(400, "Problems parsing JSON") from None
        if not isinstance(body, dict):
            raise Reply(400, "Body should be a JSON object")
        if not body or not all(isinstance(value, fields.get(name, ())) for name, value in body.items()):
            raise Reply(422, "Invalid request.")
        return body

    def _option(self, name, *choices):
        if (value := self.query.get(name, choices[0])) not in choices:
            raise Reply(422, "Validation Failed")
        return value

    def _since(self, rows):
        since = self.query.get("since", "1970-01-01T00:00:00Z")
        if not re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", since):
            raise Reply(422, "Validation Failed")
        return [row for row in rows if row.updated_at > datetime.fromisoformat(since)]

    def _sorted(self, rows, *directions):
        by = self._option("sort", "created", "updated")
        direction = self._option("direction", *directions)
        return sorted(rows, key=lambda row: (getattr(row, f"{by}_at"), row.id), reverse=direction == "desc")

    def _page(self, rows, render, allowed_parameters=""):
        if self.query.keys() - {"page", "per_page", *allowed_parameters.split()}:
            raise Reply(422, "Validation Failed")
        page = int(self.query.get("page", 1))
        size = min(int(self.query.get("per_page", 30)), 100)
        if page >= 100:
            raise Reply(422, "Pagination with the page parameter is not supported for large datasets")
        if len(rows[(page - 1) * size :][:size]) > self.server.max_rows_before_timeout:
            raise Reply(504, "We couldn't respond to your request in time. Sorry about that.")
        pages = {"prev": page - 1} if page > 1 else {}
        pages |= {"next": page + 1} if page * size < len(rows) else {}
        url = f"{self.server.link_url or self.server.url}/repositories/{self.repository.id}{self.rest}"
        link = ", ".join(f'<{url}?{urlencode(self.query | {"page": to})}>; rel="{rel}"' for rel, to in pages.items())
        return Reply(200, [render(row) for row in rows[(page - 1) * size :][:size]], {"Link": link} if link else {})

    def _issue(self, number):
        if (issue := self.repository.issues.get(int(number))) and not issue.hidden:
            if issue.pull:
                self._require_permission("pull_requests")
            return issue
        if moved := self.repository.gone.get(int(number)):
            raise self._redirect(moved.repository, self.rest.replace(number, str(moved.number), 1))
        raise Reply(410, "This issue was deleted") if int(number) in self.repository.gone else Reply(404, "Not Found")

    def _comments(self):
        return [comment for issue in self.repository.issues.values() for comment in issue.comments]

    def _comment(self, id_):
        if comment := next((comment for comment in self._comments() if comment.id == int(id_)), None):
            return comment
        raise Reply(404, "Not Found")

    def _labels_of(self, issue):
        return Reply(200, [payloads.label(self.repository, name) for name in issue.labels])

    def issues(self):
        state = self._option("state", "open", "closed", "all")
        rows = [issue for issue in self.repository.issues.values() if state in (issue.state, "all")]
        rows = [issue for issue in rows if self._is_listed(issue) and not issue.hidden]
        return self._page(self._sorted(self._since(rows), "desc", "asc"), payloads.issue, "state sort direction since")

    def pulls(self):
        rows = [issue for issue in self.repository.issues.values() if issue.pull and issue.state == "open"]
        return self._page(rows[::-1], payloads.pull)

    def comments(self):
        rows = self._sorted(self._since(self._comments()), "asc", "desc")
        return self._page(rows, payloads.comment, "sort direction since")

    def comments_of(self, number):
        return self._page(self._since(self._issue(number).comments), payloads.comment, "since")

    def events(self):
        rows = [
            event
            for event in self.repository.events[::-1]
            if self.repository.issues.get(event.issue.number) is event.issue
        ]
        return self._page(rows, lambda event: payloads.event(event) | {"issue": payloads.issue(event.issue)})

    def releases(self):
        can_see_drafts = self.token and self.token.permissions.get("contents") == "write"
        rows = [release for release in self.repository.releases if can_see_drafts or not release.draft]
        return self._page(rows, partial(payloads.release, self.repository))

    def release(self, id_):
        if release := next(
            (release for release in self.repository.releases if release.id == int(id_) and not release.draft), None
        ):
            return Reply(200, payloads.release(self.repository, release))
        raise Reply(404, "Not Found")

    def labels(self):
        return self._page(list(self.repository.labels), partial(payloads.label, self.repository))

    def label(self, name):
        if not (known := self.repository.find_label(name)):
            raise Reply(404, "Not Found")
        return Reply(200, payloads.label(self.repository, known))

    def add_comment(self, number):
        issue = self._issue(number)
        body = self._json(body=str)["body"]
        if issue.locked:
            raise Reply(403, "Unable to create comment because issue is locked.")
        if not 0 < len(body.strip()) <= 65_536:
            raise Reply(422, "Validation Failed")
        return Reply(201, payloads.comment(issue.comment(body, self.token.login)))

    def delete_comment(self, id_):
        self._comment(id_).delete()
        return Reply(204)

    def add_labels(self, number):
        issue = self._issue(number)
        for name in self._json(labels=list)["labels"]:
            issue.label(name, self.token.login)
        return self._labels_of(issue)

    def remove_label(self, number, name):
        issue = self._issue(number)
        known = self.repository.find_label(name)
        if known not in issue.labels:
            raise Reply(404, "Label does not exist")
        issue.unlabel(known, self.token.login)
        return self._labels_of(issue)

    def update(self, number):
        issue = self._issue(number)
        body = self._json(state=str, state_reason=str)
        state = body.get("state")
        reason = body.get("state_reason", "completed")
        if state not in ("open", "closed") or reason not in STATE_REASONS or issue.merged_at:
            raise Reply(422, "Validation Failed")
        if state != issue.state:
            if state == "closed":
                issue.close(self.token.login, reason)
            else:
                issue.reopen(self.token.login)
        return Reply(200, payloads.issue(issue))


ROUTES = {
    ("GET", ""): (lambda call: Reply(200, payloads.repository(call.repository)), None),
    ("GET", "/issues"): (ApiCall.issues, "issues"),
    ("GET", "/issues/comments"): (ApiCall.comments, "issues"),
    ("GET", "/issues/events"): (ApiCall.events, "issues"),
    ("GET", ISSUE_PATH): (lambda call, number: Reply(200, payloads.issue(call._issue(number))), "issues"),
    ("GET", f"{ISSUE_PATH}/comments"): (ApiCall.comments_of, "issues"),
    ("GET", f"{ISSUE_PATH}/events"): (
        lambda call, number: call._page(call._issue(number).events, payloads.event),
        "issues",
    ),
    ("GET", COMMENT_PATH): (lambda call, id_: Reply(200, payloads.comment(call._comment(id_))), "issues"),
    ("GET", "/pulls"): (ApiCall.pulls, "pull_requests"),
    ("GET", "/labels"): (ApiCall.labels, "issues"),
    ("GET", "/labels/([^/]+)"): (ApiCall.label, "issues"),
    ("GET", "/releases"): (ApiCall.releases, "contents"),
    ("GET", r"/releases/(\d+)"): (ApiCall.release, "contents"),
    ("PATCH", ISSUE_PATH): (ApiCall.update, "issues"),
    ("POST", f"{ISSUE_PATH}/comments"): (ApiCall.add_comment, "issues"),
    ("DELETE", COMMENT_PATH): (ApiCall.delete_comment, "issues"),
    ("POST", f"{ISSUE_PATH}/labels"): (ApiCall.add_labels, "issues"),
    ("DELETE", f"{ISSUE_PATH}/labels/([^/]+)"): (ApiCall.remove_label, "issues"),
}
