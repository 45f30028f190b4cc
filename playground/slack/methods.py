"""The Web API's methods, apart from those that write messages."""

import base64
from collections.abc import Callable
from copy import deepcopy
from secrets import token_hex

from playground.slack import chat
from playground.slack.blocks import HOME, accept_view
from playground.slack.chat import as_read, decoded, truth, visible
from playground.slack.errors import Refusal
from playground.slack.shapes import Json
from playground.slack.workspace import APP, DOMAIN, TEAM, Bot, Channel, Workspace

TRIGGER_LIFE = 3
_TYPES = {"public_channel": "channels:read", "private_channel": "groups:read", "im": "im:read", "mpim": "mpim:read"}


def auth_test(workspace: Workspace, bot: Bot, _params: Json) -> Json:
    team = {"url": workspace.team_url, "team": DOMAIN, "team_id": TEAM, "is_enterprise_install": False}
    team |= {"enterprise_id": workspace.enterprise} if workspace.enterprise else {}
    return team | {"user": workspace.users[bot.user]["name"], "user_id": bot.user, "bot_id": bot.id}


def conversations_info(workspace: Workspace, bot: Bot, params: Json) -> Json:
    channel = visible(workspace, params.get("channel"))
    bot.need(channel.scope("read"))
    return {"channel": _describe(channel) | ({} if channel.direct else {"is_member": channel.bot})}


def conversations_members(workspace: Workspace, bot: Bot, params: Json) -> Json:
    channel = visible(workspace, params.get("channel"))
    bot.need(channel.scope("read"))
    members = channel.members | {bot.user} if channel.bot else channel.members
    page, paging = _page([{"id": member} for member in sorted(members)], "id", params)
    return {"members": [member["id"] for member in page], "response_metadata": paging}


def conversations_history(workspace: Workspace, bot: Bot, params: Json) -> Json:
    shown = [
        message
        for message in reversed(_readable(workspace, bot, params))
        if message.get("thread_ts", message["ts"]) == message["ts"] or message.get("subtype") == "thread_broadcast"
    ]
    return _messages(_between(shown, params), params)


def conversations_replies(workspace: Workspace, bot: Bot, params: Json) -> Json:
    messages = _readable(workspace, bot, params)
    root = next((message for message in messages if message["ts"] == params.get("ts")), None)
    if not root:
        raise Refusal("thread_not_found")
    replies = [message for message in messages if message.get("thread_ts") == root["ts"] and message is not root]
    return _messages([root, *_between(replies, params)], params)


def conversations_open(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.need("im:write")
    if not params.get("users"):
        raise Refusal("users_list_not_supplied")
    user = _user(workspace, params["users"])
    if user["deleted"]:
        raise Refusal("user_disabled")
    channel = workspace.place(user["id"])
    assert channel
    return {"channel": {"id": channel.id}}


def users_info(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.need("users:read")
    return {"user": deepcopy(_user(workspace, params.get("user")))}


def users_conversations(workspace: Workspace, bot: Bot, params: Json) -> Json:
    types = [kind.strip() for kind in str(params.get("types") or "public_channel").split(",")]
    if not set(types) <= set(_TYPES):
        raise Refusal("invalid_types")
    for kind in types:
        bot.need(_TYPES[kind])
    user = _user(workspace, params.get("user") or bot.user)
    found = [
        _describe(channel)
        for channel in workspace.channels.values()
        if channel.scope("read") in {_TYPES[kind] for kind in types}
        and (channel.bot if user["is_bot"] else user["id"] in channel.members)
        and (channel.bot or not channel.private)
        and not (channel.archived and truth(params.get("exclude_archived")))
    ]
    page, paging = _page(found, "id", params)
    return {"channels": page, "response_metadata": paging}


def views_open(workspace: Workspace, bot: Bot, params: Json) -> Json:
    view = accept_view(decoded(params.get("view"), "invalid_arguments"))
    trigger = workspace.triggers.get(str(params.get("trigger_id")))
    if not trigger or bot.app != APP:
        raise Refusal("invalid_trigger_id")
    if trigger.used:
        raise Refusal("exchanged_trigger_id")
    if workspace.clock() - trigger.issued > TRIGGER_LIFE:
        raise Refusal("expired_trigger_id")
    trigger.used = True
    ids = {"id": f"V{token_hex(5).upper()}", "hash": token_hex(8), "team_id": TEAM, "app_id": APP, "bot_id": bot.id}
    workspace.modals[trigger.user] = view | ids | {"state": {"values": {}}}
    return {"view": workspace.modal(trigger.user)}


def views_publish(workspace: Workspace, bot: Bot, params: Json) -> Json:
    user = _user(workspace, params.get("user_id"))
    view = accept_view(decoded(params.get("view"), "invalid_arguments"), HOME)
    ids = {"id": f"VHOME{user['id']}", "hash": token_hex(8), "team_id": TEAM, "app_id": APP, "bot_id": bot.id}
    workspace.homes[user["id"]] = view | ids
    return {"view": deepcopy(workspace.homes[user["id"]])}


def _user(workspace: Workspace, user: object) -> Json:
    if str(user) not in workspace.users:
        raise Refusal("user_not_found")
    return workspace.users[str(user)]


def _describe(channel: Channel) -> Json:
    common = {"id": channel.id, "is_im": channel.direct, "is_archived": channel.archived}
    if channel.direct:
        return common | {"user": min(channel.members)}
    shared = dict.fromkeys(("is_shared", "is_ext_shared"), channel.ext_shared)
    kind = {"is_channel": True, "is_mpim": channel.group, "is_private": channel.private}
    described = common | shared | kind | {"name": channel.name, "is_pending_ext_shared": channel.pending_ext_shared}
    described |= {"shared_team_ids": [TEAM], "pending_connected_team_ids": []}
    if channel.ext_shared:
        described["connected_team_ids"] = [TEAM, *channel.partners]
    elif channel.pending_ext_shared:
        described["pending_connected_team_ids"] = list(channel.partners)
    if channel.posters is not None:
        described["properties"] = {"posting_restricted_to": {"type": ["admin"], "user": sorted(channel.posters)}}
    # Slack leaves these out for most channels.
    limits = {"is_read_only": channel.read_only, "is_thread_only": channel.thread_only}
    return described | {name: True for name, applies in limits.items() if applies}


def _readable(workspace: Workspace, bot: Bot, params: Json) -> list[Json]:
    channel = visible(workspace, params.get("channel"))
    bot.need(channel.scope("history"))
    if not channel.bot:
        raise Refusal("not_in_channel")
    return [message for message in workspace.posted.values() if message["channel"] == channel.id]


def _between(messages: list[Json], params: Json) -> list[Json]:
    oldest, latest = (
        _number(params, "oldest", 0, "invalid_ts_oldest"),
        _number(params, "latest", 1e12, "invalid_ts_latest"),
    )
    ends = (oldest, latest) if truth(params.get("inclusive")) else ()
    return [one for one in messages if oldest < float(one["ts"]) < latest or float(one["ts"]) in ends]


def _number(params: Json, name: str, default: float, error: str) -> float:
    value = str(params.get(name) or default)
    if not value.replace(".", "", 1).isdecimal():
        raise Refusal(error)
    return float(value)


def _messages(messages: list[Json], params: Json) -> Json:
    page, paging = _page(messages, "ts", params)
    read = [as_read(message, truth(params.get("include_all_metadata"))) for message in page]
    return {"messages": read, "has_more": bool(paging["next_cursor"]), "response_metadata": paging}


def _page(things: list[Json], key: str, params: Json) -> tuple[list[Json], Json]:
    cursors = [base64.b64encode(f"next:{thing[key]}".encode()).decode() for thing in things]
    if params.get("cursor") and params["cursor"] not in cursors:
        raise Refusal("invalid_cursor")
    start = cursors.index(params["cursor"]) if params.get("cursor") else 0
    end = start + min(int(_number(params, "limit", 100, "invalid_limit")) or 100, 999)
    return things[start:end], {"next_cursor": cursors[end] if end < len(things) else ""}


METHODS: dict[str, Callable[[Workspace, Bot, Json], Json]] = {
    "auth.test": auth_test,
    "chat.delete": chat.delete,
    "chat.postEphemeral": chat.post_ephemeral,
    "chat.postMessage": chat.post_message,
    "chat.update": chat.update,
    "conversations.history": conversations_history,
    "conversations.info": conversations_info,
    "conversations.members": conversations_members,
    "conversations.open": conversations_open,
    "conversations.replies": conversations_replies,
    "users.conversations": users_conversations,
    "users.info": users_info,
    "views.open": views_open,
    "views.publish": views_publish,
}
