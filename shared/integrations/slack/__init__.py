"""A second Slack app, through which `then post` sends approved messages. The bot's own Slack code is in `bot/slack`."""

from shared.integrations.slack.actions import DeletePost, SlackPost
from shared.integrations.slack.config import SlackConnection
from shared.interfaces.integration import Integration


class Slack(Integration):
    kind = "slack"
    title = "Slack"
    connection_type = SlackConnection
    action_types = (SlackPost, DeletePost)

    writer = "shared.integrations.slack.writer:HANDLERS"
    probe = "shared.integrations.slack.probe:probe"
