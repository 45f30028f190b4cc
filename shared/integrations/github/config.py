"""The settings of a GitHub or GitHub Enterprise connection, and the validation of `github:` watches."""

import re
from typing import Literal

from pydantic import field_validator

from shared.errors import UserError
from shared.interfaces.connection import BaseConnection, EnvVarName, Url, url_origin
from shared.item_lists import check_list_clauses, tracks_items
from shared.watches import LIST_TESTS, MODEL_WRITTEN_ACTIONS, Spec

# A repository's name must not be only dots, because `..` would change the path of a request.
REPOSITORY_PATTERN = r"[a-z0-9][a-z0-9_-]{0,99}/\.{0,99}[a-z0-9_-][a-z0-9._-]{0,99}"
RELEASE_LISTINGS = ("releases", "prereleases")
ISSUE_FIELDS = (
    "number", "title", "state", "author", "labels", "assignees", "milestone", "draft", "comments", "link", "body"
)  # fmt: skip
RELEASE_FIELDS = ("tag", "title", "author", "prerelease", "published", "link", "body")

_PUBLIC_API = "https://api.github.com"


def parse_github_source(spec: Spec) -> tuple[str, int | None]:
    """Return the watch's repository in lower case, and its issue or pull request number if it has one."""
    match = re.fullmatch(rf"github:({REPOSITORY_PATTERN})/?(?:#0*([1-9][0-9]{{0,8}}))?", spec.source.lower())
    if not match:
        raise UserError(f"“{spec.source}” is neither github:OWNER/REPO nor github:OWNER/REPO#NUMBER.")
    without_suffix = match[1].removesuffix(".git")
    repository = without_suffix if re.fullmatch(REPOSITORY_PATTERN, without_suffix) else match[1]
    number = int(match[2]) if match[2] else None
    return repository, number


class GitHubConnection(BaseConnection):
    kind: Literal["github"]
    api_url: Url = _PUBLIC_API
    read_token_env: EnvVarName | None = None
    standing: None = None

    @field_validator("api_url")
    @classmethod
    def _validate_api_url(cls, url: str) -> str:
        if url_origin(url)[1] in ("github.com", "www.github.com") or re.search("[?#]", url):
            raise ValueError("must be https://api.github.com, or https://HOST/api/v3 for GitHub Enterprise Server")
        return url.rstrip("/")

    @property
    def reads_only_public_data(self) -> bool:
        return self.read_token_env is None and self.api_url == _PUBLIC_API

    def target_of(self, spec: Spec) -> str:
        return parse_github_source(spec)[0]

    def check_can_read(self, name: str, spec: Spec) -> None:
        repository, number = parse_github_source(spec)
        self.check_target(name, repository)
        page_clauses = {"select": spec.select, "with links": spec.links, "by": spec.by, "in browser": spec.browser}
        if clause := next((clause for clause, value in page_clauses.items() if value), None):
            raise UserError(f"`{clause}` is for pages and files, and does not apply to GitHub.")
        if spec.condition and (spec.test not in ("contains", *LIST_TESTS) or spec.condition.lasting):
            raise UserError(f"“{spec.condition}” does not apply to GitHub. Use `where`, `when contains` or `if`.")
        if number and tracks_items(spec):
            clause = "where" if spec.where else str(spec.condition)
            raise UserError(f"`{clause}` is for a list of issues, but #{number} is a single one.")
        if spec.listing in RELEASE_LISTINGS:
            check_list_clauses(spec, "A release", RELEASE_FIELDS)
        else:
            noun = "A pull request" if spec.listing == "pulls" else "An issue"
            check_list_clauses(spec, noun, ISSUE_FIELDS, lists=("labels", "assignees"))
        if number and spec.listing:
            raise UserError(f"#{number} is one issue or pull request. Leave out either the number or `{spec.listing}`.")
        if number and (spec.labels or spec.subjects):
            raise UserError(f"Labels and title words filter a list of issues, but #{number} is a single one.")
        if spec.until_closed and not number:
            raise UserError(f"`until closed` needs one issue or pull request, as in github:{repository}#12.")
        if spec.labels and spec.listing in RELEASE_LISTINGS:
            raise UserError("Releases have no labels.")
        if spec.then and spec.then.action in MODEL_WRITTEN_ACTIONS:
            if spec.then.action == "reply":
                raise UserError("`then reply` is for mail. On GitHub, use `then comment`.")
            if spec.listing in RELEASE_LISTINGS:
                raise UserError(f"`then {spec.then.action}` is for issues and pull requests, not for releases.")
            if spec.then.connection != name:
                raise UserError(f"`then {spec.then.action}` acts on the issue itself, so it goes through “{name}”.")
