"""A strict stand-in for Slack, built from its documents: it refuses what Slack refuses."""

from playground.slack.errors import InvalidUserAction, NotAcknowledged
from playground.slack.service import FakeSlack

__all__ = ["FakeSlack", "InvalidUserAction", "NotAcknowledged"]
