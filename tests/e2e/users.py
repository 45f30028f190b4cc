"""Fresh Slack users, for tests that must not see the watches that other tests left in a shared system."""


def new_user(system):
    user = f"U{next(system.numbers)}"
    system.slack.add_user(user, f"user{user[1:]}")
    return user


def list_watches_in(slack_channel):
    """Return `/watch list` for someone who is only in this channel. The other users' lists may be cut short."""
    user = new_user(slack_channel.system)
    slack_channel.slack.channels[slack_channel.id].members.add(user)
    return slack_channel.command("list", user)
