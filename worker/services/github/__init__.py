"""GitHub as a source: a repository's issues, pull requests or releases, or one issue."""

from worker.services.github.service import GitHubReader

__all__ = ["GitHubReader"]
