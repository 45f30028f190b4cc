"""The Web API methods, and the handling of an app's responses to commands and presses."""

import base64
import json
import math
import re
from collections.abc import Callable
from copy import deepcopy
from secrets import token_hex
from typing import Any

from playground.slack.blocks import HOME_VIEW, validate_blocks, validate_view
from playground.slack.errors import ApiRefusal, RateLimited
from playground.slack.markup import bracket_urls, find_pings
from playground.slack.schema import Json
from playground.slack.workspace import APP_ID, DOMAIN, TEAM_ID, Bot, Channel, ResponseUrl, Workspace

POST_BURST = 5
# Both limits were measured by Slack's users. Its documentation gives the first in characters, and omits the second.
MAX_UPDATE_BYTES = 4000
MAX_BLOCKS_LENGTH = 13_200
TRIGGER_TTL = 3
_SCOPE_BY_CHANNEL_TYPE = {
    "public_channel": "channels:read",
    "private_channel": "groups:read",
    "im": "im:read",
    "mpim": "mpim:read",
}


def _is_true(value: Any) -> bool:
    return value in (True, "1", "true", "True")


def _decode_json_param(value: Any, error: str) -> Any:
    """Decode a structured argument, which a form-encoded request sends as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ApiRefusal(error) from None


def _visible_channel(workspace: Workspace, channel: Any) -> Channel:
    found = workspace.channels.get(str(channel))
    if not found or (found.private and not found.bot):
        raise ApiRefusal("channel_not_found")
    return found


def post_message(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.require_scope("chat:write")
    resolved = workspace.resolve_channel(str(params.get("channel")))  # only this method accepts a user id
    channel = _writable_channel(workspace, bot, resolved and resolved.id)
    if channel.read_only:
        raise ApiRefusal("restricted_action_read_only_channel")
    if channel.thread_only and not params.get("thread_ts"):
        raise ApiRefusal("restricted_action_thread_only_channel")
    if channel.posters is not None and bot.user not in channel.posters:
        raise ApiRefusal("restricted_action")
    if params.get("thread_ts") in workspace.locked_threads:
        raise ApiRefusal("restricted_action_thread_locked")
    content = _parse_limited_content(params)
    metadata, warnings = _parse_metadata(params)
    if len(content["text"]) > 40_000:
        content["text"] = content["text"][:40_000]
        warnings.append("message_truncated")
    _limit_post_rate(workspace, bot, channel)
    message = _store_message(workspace, bot, channel.id, content | metadata, params)
    return {"channel": channel.id, "ts": message["ts"], "message": to_api_message(message)} | _warning_fields(warnings)


def update(workspace: Workspace, bot: Bot, params: Json) -> Json:
    if _visible_channel(workspace, params.get("channel")).archived:
        raise ApiRefusal("is_inactive")
    message = _own_message(workspace, bot, params, "cant_update_message")
    content = _parse_limited_content(params)
    metadata, warnings = _parse_metadata(params)
    if len(content["text"].encode(errors="replace")) > MAX_UPDATE_BYTES:
        raise ApiRefusal("msg_too_long")
    message.update(content | metadata, edited={"user": bot.user, "ts": workspace.next_ts()})
    fields = {name: message[name] for name in ("channel", "ts", "text")}
    return fields | {"message": to_api_message(message)} | _warning_fields(warnings)


def delete(workspace: Workspace, bot: Bot, params: Json) -> Json:
    message = _own_message(workspace, bot, params, "cant_delete_message")
    workspace.delete(message["channel"], message["ts"])
    return {"channel": message["channel"], "ts": message["ts"]}


def post_ephemeral(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.require_scope("chat:write")
    channel = _writable_channel(workspace, bot, params.get("channel"))
    user = str(params.get("user"))
    if user not in channel.members:
        raise ApiRefusal("user_not_in_channel")
    return {"message_ts": _store_ephemeral(workspace, user, channel.id, params)}


def apply_response(workspace: Workspace, bot: Bot, origin: ResponseUrl, body: Json) -> None:
    """Apply an app's response, which needs no permission to post.

    A response to a press replaces the pressed message, unless it sets `replace_original` to false.
    """
    messages = workspace.posted if origin.message_ts in workspace.posted else workspace.ephemeral_messages
    original = messages.get(origin.message_ts or "")
    if original and _is_true(body.get("delete_original")):
        del messages[original["ts"]]
    elif original and _is_true(body.get("replace_original", True)):
        original.update({"blocks": []} | _parse_content(body))
    elif body.get("response_type") == "in_channel":
        _store_message(workspace, bot, origin.channel, _parse_content(body), body)
    else:
        _store_ephemeral(workspace, origin.user, origin.channel, body)


def to_api_message(message: Json, all_metadata: bool = True) -> Json:
    copy = {name: deepcopy(value) for name, value in message.items() if name != "channel"}
    if "metadata" in copy and not all_metadata:
        del copy["metadata"]["event_payload"]
    return copy


def _writable_channel(workspace: Workspace, bot: Bot, target: Any) -> Channel:
    channel = _visible_channel(workspace, target)
    if channel.archived:
        raise ApiRefusal("is_archived")
    if not (channel.bot or "chat:write.public" in bot.scopes):
        raise ApiRefusal("not_in_channel")
    return channel


def _own_message(workspace: Workspace, bot: Bot, params: Json, error: str) -> Json:
    bot.require_scope("chat:write")
    channel = _writable_channel(workspace, bot, params.get("channel"))
    message = workspace.find_message(channel.id, params.get("ts"))
    if message.get("bot_id") != bot.id:
        raise ApiRefusal(error)
    return message


def _parse_content(params: Json) -> Json:
    text = params.get("text") or ""
    if not isinstance(text, str):
        raise ApiRefusal("invalid_arguments", "text must be a string")
    content: Json = {"text": text if params.get("parse") == "none" else bracket_urls(text)}
    if params.get("blocks") is not None:
        content["blocks"] = validate_blocks(_decode_json_param(params["blocks"], "invalid_blocks_format"))
    if not (text or content.get("blocks")):
        raise ApiRefusal("no_text")
    return content


def _parse_limited_content(params: Json) -> Json:
    content = _parse_content(params)
    if len(json.dumps(content.get("blocks"), ensure_ascii=False, separators=(",", ":"))) > MAX_BLOCKS_LENGTH:
        raise ApiRefusal("msg_blocks_too_long")
    return content


def _parse_metadata(params: Json) -> tuple[Json, list[str]]:
    metadata = _decode_json_param(params.get("metadata"), "invalid_metadata_format")
    if metadata is None:
        return {}, []
    if not (isinstance(metadata, dict) and isinstance(metadata.get("event_payload"), dict)):
        return {}, ["invalid_metadata_format"]
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", str(metadata.get("event_type", ""))):
        return {}, ["invalid_metadata_schema"]
    return {"metadata": deepcopy(metadata)}, []


def _warning_fields(warnings: list[str]) -> Json:
    return {"warning": ",".join(warnings), "response_metadata": {"warnings": warnings}} if warnings else {}


def _limit_post_rate(workspace: Workspace, bot: Bot, channel: Channel) -> None:
    if not workspace.rate_limit:
        return
    now = workspace.clock()
    allowance, updated_at = workspace.post_allowances.get((bot.id, channel.id), (POST_BURST, now))
    allowance = min(POST_BURST, allowance + now - updated_at)
    if allowance < 1:
        raise RateLimited(math.ceil(1 - allowance))
    workspace.post_allowances[bot.id, channel.id] = allowance - 1, now


def _store_message(workspace: Workspace, bot: Bot, channel: str, content: Json, params: Json) -> Json:
    author = {"user": bot.user, "bot_id": bot.id, "app_id": bot.app, "team": TEAM_ID}
    message = {"type": "message", "channel": channel, "ts": workspace.next_ts()} | author | content
    # With a thread_ts that names no message, Slack posts to the channel itself.
    parent = workspace.posted.get(str(params.get("thread_ts")))
    if parent and parent["channel"] == channel:
        root = workspace.posted.get(parent.get("thread_ts", ""), parent)
        root.update(thread_ts=root["ts"], reply_count=root.get("reply_count", 0) + 1)
        message["thread_ts"] = root["ts"]
        if _is_true(params.get("reply_broadcast")):
            message["subtype"] = "thread_broadcast"
    workspace.posted[message["ts"]] = message
    workspace.pings += find_pings(
        workspace, message, _is_true(params.get("link_names")) or params.get("parse") == "full"
    )
    return message


def _store_ephemeral(workspace: Workspace, user: str, channel: str, params: Json) -> str:
    ts = workspace.next_ts()
    thread = {"thread_ts": params["thread_ts"]} if params.get("thread_ts") else {}
    workspace.ephemeral_messages[ts] = (
        {"ts": ts, "channel": channel, "recipient": user, "blocks": []} | thread | _parse_content(params)
    )
    return ts


def auth_test(workspace: Workspace, bot: Bot, _params: Json) -> Json:
    team_info = {"url": workspace.team_url, "team": DOMAIN, "team_id": TEAM_ID, "is_enterprise_install": False}
    team_info |= {"enterprise_id": workspace.enterprise} if workspace.enterprise else {}
    return team_info | {"user": workspace.users[bot.user]["name"], "user_id": bot.user, "bot_id": bot.id}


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
    oldest = _number_param(params, "oldest", 0, "invalid_ts_oldest")
    latest = _number_param(params, "latest", 1e12, "invalid_ts_latest")
    bounds = (oldest, latest) if _is_true(params.get("inclusive")) else ()
    return [message for message in messages if oldest < float(message["ts"]) < latest or float(message["ts"]) in bounds]


def _number_param(params: Json, name: str, default: float, error: str) -> float:
    value = str(params.get(name) or default)
    if not value.replace(".", "", 1).isdecimal():
        raise ApiRefusal(error)
    return float(value)


def _message_page(messages: list[Json], params: Json) -> Json:
    page, paging = _paginate(messages, "ts", params)
    api_messages = [to_api_message(message, _is_true(params.get("include_all_metadata"))) for message in page]
    return {"messages": api_messages, "has_more": bool(paging["next_cursor"]), "response_metadata": paging}


def _paginate(items: list[Json], key: str, params: Json) -> tuple[list[Json], Json]:
    cursors = [base64.b64encode(f"next:{item[key]}".encode()).decode() for item in items]
    if params.get("cursor") and params["cursor"] not in cursors:
        raise ApiRefusal("invalid_cursor")
    start = cursors.index(params["cursor"]) if params.get("cursor") else 0
    end = start + min(int(_number_param(params, "limit", 100, "invalid_limit")) or 100, 999)
    return items[start:end], {"next_cursor": cursors[end] if end < len(items) else ""}


METHODS: dict[str, Callable[[Workspace, Bot, Json], Json]] = {
    "auth.test": auth_test,
    "chat.delete": delete,
    "chat.postEphemeral": post_ephemeral,
    "chat.postMessage": post_message,
    "chat.update": update,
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
