"""Writing messages: the chat methods, and answers to commands and presses."""

import json
import math
import re
from copy import deepcopy
from typing import Any

from playground.slack.blocks import validate_blocks
from playground.slack.errors import ApiRefusal, RateLimited
from playground.slack.markup import bracket_urls, find_pings
from playground.slack.shapes import Json
from playground.slack.workspace import TEAM_ID, Bot, Channel, ResponseUrl, Workspace

POST_BURST = 5
# Both as Slack's users have measured them. Its documents give the first in characters, and do not give the second.
MAX_UPDATE_BYTES = 4000
MAX_BLOCKS_LENGTH = 13_200


def _is_true(value: Any) -> bool:
    return value in (True, "1", "true", "True")


def _decode_json_param(value: Any, error: str) -> Any:
    """In a form, a structured argument is JSON text."""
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
    place = workspace.resolve_channel(str(params.get("channel")))  # here alone, a user's id will do
    channel = _writable_channel(workspace, bot, place and place.id)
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
    answer = {name: message[name] for name in ("channel", "ts", "text")}
    return answer | {"message": to_api_message(message)} | _warning_fields(warnings)


def delete(workspace: Workspace, bot: Bot, params: Json) -> Json:
    message = _own_message(workspace, bot, params, "cant_delete_message")
    workspace.delete(message["channel"], message["ts"])
    return {"channel": message["channel"], "ts": message["ts"]}


def post_ephemeral(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.require_scope("chat:write")
    channel, user = _writable_channel(workspace, bot, params.get("channel")), str(params.get("user"))
    if user not in channel.members:
        raise ApiRefusal("user_not_in_channel")
    return {"message_ts": _store_ephemeral(workspace, user, channel.id, params)}


def apply_response(workspace: Workspace, bot: Bot, origin: ResponseUrl, body: Json) -> None:
    """An answer needs no right to post. One to a press replaces the pressed message, unless it says otherwise."""
    home = workspace.posted if origin.message_ts in workspace.posted else workspace.ephemeral_messages
    original = home.get(origin.message_ts or "")
    if original and _is_true(body.get("delete_original")):
        del home[original["ts"]]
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
    left, then = workspace.post_allowances.get((bot.id, channel.id), (POST_BURST, now))
    left = min(POST_BURST, left + now - then)
    if left < 1:
        raise RateLimited(math.ceil(1 - left))
    workspace.post_allowances[bot.id, channel.id] = left - 1, now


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
