"""The Web API's methods, apart from those that write messages."""

import base64
from collections.abc import Callable
from copy import deepcopy
from secrets import token_hex

from playground.slack import chat
from playground.slack.blocks import HOME_VIEW, validate_view
from playground.slack.chat import _decode_json_param, _is_true, _visible_channel, to_api_message
from playground.slack.errors import ApiRefusal
from playground.slack.shapes import Json
from playground.slack.workspace import APP_ID, DOMAIN, TEAM_ID, Bot, Channel, Workspace

TRIGGER_TTL = 3
_SCOPE_BY_CHANNEL_TYPE = {
    "public_channel": "channels:read",
    "private_channel": "groups:read",
    "im": "im:read",
    "mpim": "mpim:read",
}


def auth_test(workspace: Workspace, bot: Bot, _params: Json) -> Json:
    team = {"url": workspace.team_url, "team": DOMAIN, "team_id": TEAM_ID, "is_enterprise_install": False}
    team |= {"enterprise_id": workspace.enterprise} if workspace.enterprise else {}
    return team | {"user": workspace.users[bot.user]["name"], "user_id": bot.user, "bot_id": bot.id}


def conversations_info(workspace: Workspace, bot: Bot, params: Json) -> Json:
    channel = _visible_channel(workspace, params.get("channel"))
    bot.require_scope(channel.scope("read"))
    return {"channel": _describe_channel(channel) | ({} if channel.direct else {"is_member": channel.bot})}


def conversations_members(workspace: Workspace, bot: Bot, params: Json) -> Json:
    channel = _visible_channel(workspace, params.get("channel"))
    bot.require_scope(channel.scope("read"))
    members = channel.members | {bot.user} if channel.bot else channel.members
    page, paging = _paginate([{"id": member} for member in sorted(members)], "id", params)
    return {"members": [member["id"] for member in page], "response_metadata": paging}


def conversations_history(workspace: Workspace, bot: Bot, params: Json) -> Json:
    shown = [
        message
        for message in reversed(_readable_messages(workspace, bot, params))
        if message.get("thread_ts", message["ts"]) == message["ts"] or message.get("subtype") == "thread_broadcast"
    ]
    return _message_page(_filter_by_time(shown, params), params)


def conversations_replies(workspace: Workspace, bot: Bot, params: Json) -> Json:
    messages = _readable_messages(workspace, bot, params)
    root = next((message for message in messages if message["ts"] == params.get("ts")), None)
    if not root:
        raise ApiRefusal("thread_not_found")
    replies = [message for message in messages if message.get("thread_ts") == root["ts"] and message is not root]
    return _message_page([root, *_filter_by_time(replies, params)], params)


def conversations_open(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.require_scope("im:write")
    if not params.get("users"):
        raise ApiRefusal("users_list_not_supplied")
    user = _find_user(workspace, params["users"])
    if user["deleted"]:
        raise ApiRefusal("user_disabled")
    channel = workspace.resolve_channel(user["id"])
    assert channel
    return {"channel": {"id": channel.id}}


def users_info(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.require_scope("users:read")
    return {"user": deepcopy(_find_user(workspace, params.get("user")))}


def users_conversations(workspace: Workspace, bot: Bot, params: Json) -> Json:
    types = [kind.strip() for kind in str(params.get("types") or "public_channel").split(",")]
    if not set(types) <= set(_SCOPE_BY_CHANNEL_TYPE):
        raise ApiRefusal("invalid_types")
    for kind in types:
        bot.require_scope(_SCOPE_BY_CHANNEL_TYPE[kind])
    user = _find_user(workspace, params.get("user") or bot.user)
    found = [
        _describe_channel(channel)
        for channel in workspace.channels.values()
        if channel.scope("read") in {_SCOPE_BY_CHANNEL_TYPE[kind] for kind in types}
        and (channel.bot if user["is_bot"] else user["id"] in channel.members)
        and (channel.bot or not channel.private)
        and not (channel.archived and _is_true(params.get("exclude_archived")))
    ]
    page, paging = _paginate(found, "id", params)
    return {"channels": page, "response_metadata": paging}


def views_open(workspace: Workspace, bot: Bot, params: Json) -> Json:
    view = validate_view(_decode_json_param(params.get("view"), "invalid_arguments"))
    trigger = workspace.triggers.get(str(params.get("trigger_id")))
    if not trigger or bot.app != APP_ID:
        raise ApiRefusal("invalid_trigger_id")
    if trigger.used:
        raise ApiRefusal("exchanged_trigger_id")
    if workspace.clock() - trigger.issued_at > TRIGGER_TTL:
        raise ApiRefusal("expired_trigger_id")
    trigger.used = True
    ids = {
        "id": f"V{token_hex(5).upper()}",
        "hash": token_hex(8),
        "team_id": TEAM_ID,
        "app_id": APP_ID,
        "bot_id": bot.id,
    }
    workspace.modals[trigger.user] = view | ids | {"state": {"values": {}}}
    return {"view": workspace.modal(trigger.user)}


def views_publish(workspace: Workspace, bot: Bot, params: Json) -> Json:
    user = _find_user(workspace, params.get("user_id"))
    view = validate_view(_decode_json_param(params.get("view"), "invalid_arguments"), HOME_VIEW)
    ids = {"id": f"VHOME{user['id']}", "hash": token_hex(8), "team_id": TEAM_ID, "app_id": APP_ID, "bot_id": bot.id}
    workspace.homes[user["id"]] = view | ids
    return {"view": deepcopy(workspace.homes[user["id"]])}


def _find_user(workspace: Workspace, user: object) -> Json:
    if str(user) not in workspace.users:
        raise ApiRefusal("user_not_found")
    return workspace.users[str(user)]


def _describe_channel(channel: Channel) -> Json:
    common = {"id": channel.id, "is_im": channel.direct, "is_archived": channel.archived}
    if channel.direct:
        return common | {"user": min(channel.members)}
    shared = dict.fromkeys(("is_shared", "is_ext_shared"), channel.ext_shared)
    kind = {"is_channel": True, "is_mpim": channel.group, "is_private": channel.private}
    described = common | shared | kind | {"name": channel.name, "is_pending_ext_shared": channel.pending_ext_shared}
    described |= {"shared_team_ids": [TEAM_ID], "pending_connected_team_ids": []}
    if channel.ext_shared:
        described["connected_team_ids"] = [TEAM_ID, *channel.partners]
    elif channel.pending_ext_shared:
        described["pending_connected_team_ids"] = list(channel.partners)
    if channel.posters is not None:
        described["properties"] = {"posting_restricted_to": {"type": ["admin"], "user": sorted(channel.posters)}}
    # Slack leaves these out for most channels.
    limits = {"is_read_only": channel.read_only, "is_thread_only": channel.thread_only}
    return described | {name: True for name, applies in limits.items() if applies}


def _readable_messages(workspace: Workspace, bot: Bot, params: Json) -> list[Json]:
    channel = _visible_channel(workspace, params.get("channel"))
    bot.require_scope(channel.scope("history"))
    if not channel.bot:
        raise ApiRefusal("not_in_channel")
    return [message for message in workspace.posted.values() if message["channel"] == channel.id]


def _filter_by_time(messages: list[Json], params: Json) -> list[Json]:
    oldest, latest = (
        _number_param(params, "oldest", 0, "invalid_ts_oldest"),
        _number_param(params, "latest", 1e12, "invalid_ts_latest"),
    )
    ends = (oldest, latest) if _is_true(params.get("inclusive")) else ()
    return [one for one in messages if oldest < float(one["ts"]) < latest or float(one["ts"]) in ends]


def _number_param(params: Json, name: str, default: float, error: str) -> float:
    value = str(params.get(name) or default)
    if not value.replace(".", "", 1).isdecimal():
        raise ApiRefusal(error)
    return float(value)


def _message_page(messages: list[Json], params: Json) -> Json:
    page, paging = _paginate(messages, "ts", params)
    read = [to_api_message(message, _is_true(params.get("include_all_metadata"))) for message in page]
    return {"messages": read, "has_more": bool(paging["next_cursor"]), "response_metadata": paging}


def _paginate(things: list[Json], key: str, params: Json) -> tuple[list[Json], Json]:
    cursors = [base64.b64encode(f"next:{thing[key]}".encode()).decode() for thing in things]
    if params.get("cursor") and params["cursor"] not in cursors:
        raise ApiRefusal("invalid_cursor")
    start = cursors.index(params["cursor"]) if params.get("cursor") else 0
    end = start + min(int(_number_param(params, "limit", 100, "invalid_limit")) or 100, 999)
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
