"""Builds the manifest from which Slack creates the app."""

from typing import Any

SCOPES = [
    "commands",
    "chat:write",
    "users:read",  # time zones, and whether the user who pressed a button is a full member
    "channels:read",  # whether the bot is in a channel, and which channels a person is in
    "groups:read",
    "channels:history",  # to find its own message after an uncertain post
    "groups:history",
    "im:history",
    "im:write",
]
EVENTS = ["app_home_opened", "channel_id_changed"]  # neither needs an extra scope
COMMANDS = {
    "/watch": ("Keep an eye on something", "example.com/news every 1h | list | help"),
    "/task": ("Work on a goal until it is done", "what you need, in your own words | list | help"),
}


def build_manifest(public_url: str | None) -> dict[str, Any]:
    """Return the manifest for HTTP mode if the bot's public URL is given, and otherwise for Socket Mode."""
    url = public_url and public_url.rstrip("/").removesuffix("/slack/events") + "/slack/events"
    commands = [
        {"command": name, "description": description, "usage_hint": hint, "should_escape": True}
        for name, (description, hint) in COMMANDS.items()
    ]
    return {
        "display_information": {
            "name": "Watchgate",
            "description": "Watches things for your team, and acts only with a signed approval",
            "background_color": "#1f3a5f",
        },
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "Watchgate", "always_online": True},
            "slash_commands": [command | ({"url": url} if url else {}) for command in commands],
        },
        "oauth_config": {"scopes": {"bot": SCOPES}},
        "settings": {
            "event_subscriptions": {"bot_events": EVENTS} | ({"request_url": url} if url else {}),
            "interactivity": {"is_enabled": True} | ({"request_url": url} if url else {}),
            "org_deploy_enabled": False,
            "socket_mode_enabled": not url,
            "token_rotation_enabled": False,
        },
    }
