"""A Slack stand-in with the manifest's scopes and one conversation of each kind."""

from bot.slack.manifest import SCOPES
from playground.slack import FakeSlack


def small_workspace():
    slack = FakeSlack(scopes=SCOPES)
    slack.add_user("U01", "owner")
    slack.add_channel("C01", "general", members=["U01"])
    slack.add_channel("C02", "leads", members=["U01"], private=True)
    slack.add_channel("C03", "elsewhere", members=["U01"], bot=False)
    slack.add_channel("C04", "mpdm-owner--ann--bo-1", members=["U01"], private=True, bot=False)
    slack.add_channel("D99", "directmessage", members=["U01"], private=True, bot=False)
    return slack.serving()
