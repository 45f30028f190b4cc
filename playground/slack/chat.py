"""Writing messages: the chat methods, and answers to commands and presses."""

import json
import math
import re
from copy import deepcopy
from typing import Any

from playground.slack.blocks import accept_blocks
from playground.slack.errors import RateLimited, Refusal
from playground.slack.markup import bracket_urls, pinged
from playground.slack.shapes import Json
from playground.slack.workspace import TEAM, Bot, Channel, ResponseUrl, Workspace

BURST = 5
# Both as Slack's users have measured them. Its documents give the first in characters, and do not give the second.
UPDATE_BYTES = 4000
BLOCKS_CHARACTERS = 13_200


def truth(value: Any) -> bool:
    return value in (True, "1", "true", "True")


def decoded(value: Any, error: str) -> Any:
    """In a form, a structured argument is JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise Refusal(error) from None


def visible(workspace: Workspace, channel: Any) -> Channel:
    found = workspace.channels.get(str(channel))
    if not found or (found.private and not found.bot):
        raise Refusal("channel_not_found")
    return found


def post_message(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.need("chat:write")
    place = workspace.place(str(params.get("channel")))  # here alone, a user's id will do
    channel = _writable(workspace, bot, place and place.id)
    if channel.read_only:
        raise Refusal("restricted_action_read_only_channel")
    if channel.thread_only and not params.get("thread_ts"):
        raise Refusal("restricted_action_thread_only_channel")
    if channel.posters is not None and bot.user not in channel.posters:
        raise Refusal("restricted_action")
    if params.get("thread_ts") in workspace.locked:
        raise Refusal("restricted_action_thread_locked")
    content = _stored(params)
    metadata, warnings = _metadata(params)
    if len(content["text"]) > 40_000:
        content["text"] = content["text"][:40_000]
        warnings.append("message_truncated")
    _pace(workspace, bot, channel)
    message = _post(workspace, bot, channel.id, content | metadata, params)
    return {"channel": channel.id, "ts": message["ts"], "message": as_read(message)} | _warn(warnings)


def update(workspace: Workspace, bot: Bot, params: Json) -> Json:
    if visible(workspace, params.get("channel")).archived:
        raise Refusal("is_inactive")
    message = _own(workspace, bot, params, "cant_update_message")
    content = _stored(params)
    metadata, warnings = _metadata(params)
    if len(content["text"].encode(errors="replace")) > UPDATE_BYTES:
        raise Refusal("msg_too_long")
    message.update(content | metadata, edited={"user": bot.user, "ts": workspace.next_ts()})
    answer = {name: message[name] for name in ("channel", "ts", "text")}
    return answer | {"message": as_read(message)} | _warn(warnings)


def delete(workspace: Workspace, bot: Bot, params: Json) -> Json:
    message = _own(workspace, bot, params, "cant_delete_message")
    workspace.delete(message["channel"], message["ts"])
    return {"channel": message["channel"], "ts": message["ts"]}


def post_ephemeral(workspace: Workspace, bot: Bot, params: Json) -> Json:
    bot.need("chat:write")
    channel, user = _writable(workspace, bot, params.get("channel")), str(params.get("user"))
    if user not in channel.members:
        raise Refusal("user_not_in_channel")
    return {"message_ts": _whisper(workspace, user, channel.id, params)}


def respond(workspace: Workspace, bot: Bot, origin: ResponseUrl, body: Json) -> None:
    """An answer needs no right to post. One to a press replaces the pressed message, unless it says otherwise."""
    home = workspace.posted if origin.pressed in workspace.posted else workspace.whispered
    original = home.get(origin.pressed or "")
    if original and truth(body.get("delete_original")):
        del home[original["ts"]]
    elif original and truth(body.get("replace_original", True)):
        original.update({"blocks": []} | _content(body))
    elif body.get("response_type") == "in_channel":
        _post(workspace, bot, origin.channel, _content(body), body)
    else:
        _whisper(workspace, origin.user, origin.channel, body)


def as_read(message: Json, all_metadata: bool = True) -> Json:
    copy = {name: deepcopy(value) for name, value in message.items() if name != "channel"}
    if "metadata" in copy and not all_metadata:
        del copy["metadata"]["event_payload"]
    return copy


def _writable(workspace: Workspace, bot: Bot, target: Any) -> Channel:
    channel = visible(workspace, target)
    if channel.archived:
        raise Refusal("is_archived")
    if not (channel.bot or "chat:write.public" in bot.scopes):
        raise Refusal("not_in_channel")
    return channel


def _own(workspace: Workspace, bot: Bot, params: Json, error: str) -> Json:
    bot.need("chat:write")
    channel = _writable(workspace, bot, params.get("channel"))
    message = workspace.find(channel.id, params.get("ts"))
    if message.get("bot_id") != bot.id:
        raise Refusal(error)
    return message


def _content(params: Json) -> Json:
    text = params.get("text") or ""
    if not isinstance(text, str):
        raise Refusal("invalid_arguments", "text must be a string")
    content: Json = {"text": text if params.get("parse") == "none" else bracket_urls(text)}
    if params.get("blocks") is not None:
        content["blocks"] = accept_blocks(decoded(params["blocks"], "invalid_blocks_format"))
    if not (text or content.get("blocks")):
        raise Refusal("no_text")
    return content


def _stored(params: Json) -> Json:
    content = _content(params)
    if len(json.dumps(content.get("blocks"), ensure_ascii=False, separators=(",", ":"))) > BLOCKS_CHARACTERS:
        raise Refusal("msg_blocks_too_long")
    return content


def _metadata(params: Json) -> tuple[Json, list[str]]:
    metadata = decoded(params.get("metadata"), "invalid_metadata_format")
    if metadata is None:
        return {}, []
    if not (isinstance(metadata, dict) and isinstance(metadata.get("event_payload"), dict)):
        return {}, ["invalid_metadata_format"]
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", str(metadata.get("event_type", ""))):
        return {}, ["invalid_metadata_schema"]
    return {"metadata": deepcopy(metadata)}, []


def _warn(warnings: list[str]) -> Json:
    return {"warning": ",".join(warnings), "response_metadata": {"warnings": warnings}} if warnings else {}


def _pace(workspace: Workspace, bot: Bot, channel: Channel) -> None:
    if not workspace.rate_limit:
        return
    now = workspace.clock()
    left, then = workspace.allowances.get((bot.id, channel.id), (BURST, now))
    left = min(BURST, left + now - then)
    if left < 1:
        raise RateLimited(math.ceil(1 - left))
    workspace.allowances[bot.id, channel.id] = left - 1, now


def _post(workspace: Workspace, bot: Bot, channel: str, content: Json, params: Json) -> Json:
    author = {"user": bot.user, "bot_id": bot.id, "app_id": bot.app, "team": TEAM}
    message = {"type": "message", "channel": channel, "ts": workspace.next_ts()} | author | content
    # With a thread_ts that names no message, Slack posts to the channel itself.
    parent = workspace.posted.get(str(params.get("thread_ts")))
    if parent and parent["channel"] == channel:
        root = workspace.posted.get(parent.get("thread_ts", ""), parent)
        root.update(thread_ts=root["ts"], reply_count=root.get("reply_count", 0) + 1)
        message["thread_ts"] = root["ts"]
        if truth(params.get("reply_broadcast")):
            message["subtype"] = "thread_broadcast"
    workspace.posted[message["ts"]] = message
    workspace.pings += pinged(workspace, message, truth(params.get("link_names")) or params.get("parse") == "full")
    return message


def _whisper(workspace: Workspace, user: str, channel: str, params: Json) -> str:
    ts = workspace.next_ts()
    thread = {"thread_ts": params["thread_ts"]} if params.get("thread_ts") else {}
    workspace.whispered[ts] = (
        {"ts": ts, "channel": channel, "recipient": user, "blocks": []} | thread | _content(params)
    )
    return ts
