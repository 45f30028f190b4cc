"""Turn a tool's result into JSON or text. No I/O."""

import hashlib
import json
from collections.abc import Iterable

from mcp import types
from pydantic import JsonValue

from shared.fields import get_value
from shared.text import replace_surrogates
from shared.tools.answers import parse_answer, remove_secrets
from shared.tools.definitions import Tool

_WRAPPERS = ("result", "content")  # a structured result must be an object, so servers put other values under these


def answer_of(result: types.CallToolResult, tool: Tool, secrets: Iterable[str]) -> JsonValue:
    """Return a list or an object if the result is JSON, and otherwise its text."""
    texts = [remove_secrets(replace_surrogates(_text_of(block)), secrets) for block in result.content]
    structured = result.structured_content
    if structured not in (None, {}) and not (result.is_error and texts):
        text = structured if isinstance(structured, str) else json.dumps(structured, ensure_ascii=False)
        return _unwrap(_parse(remove_secrets(replace_surrogates(text), secrets)), texts, tool)
    # Without a structured result, a list comes as one block for each element. So it may be one block, or none.
    answers = list(map(_parse, texts))
    if len(answers) == 1:
        return answers if _is_element(answers[0], tool) else answers[0]
    if (answers or tool.access == "read") and all(isinstance(answer, dict) for answer in answers):
        return answers
    return "\n".join(texts)


def _parse(text: str) -> JsonValue:
    answer = parse_answer(text)
    return answer if isinstance(answer, dict | list) else text


def _is_element(answer: JsonValue, tool: Tool) -> bool:
    """Return whether this is one item of the list that the tool's `id` describes."""
    return isinstance(answer, dict) and not tool.items and any(get_value(answer, path) is not None for path in tool.id)


def _unwrap(answer: JsonValue, texts: list[str], tool: Tool) -> JsonValue:
    if not (isinstance(answer, dict) and len(answer) == 1):
        return answer
    [(key, value)] = answer.items()
    named_paths = [tool.items or "", *(tool.ok.paths if tool.ok else ())]
    if key not in _WRAPPERS or any(path.lstrip("$.").startswith(key) for path in named_paths):
        return answer
    inner = _parse(value) if isinstance(value, str) else value
    is_document = isinstance(value, str) and ("\n" in value or inner != value)
    # If the text repeats the key, then the tool itself has returned it.
    is_wrapper = is_document or list(map(_parse, texts[:2])) != [answer]
    return inner if is_wrapper and isinstance(inner, str | dict | list) else answer


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.title or block.name}: {block.uri}"
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=kind)):
            return _describe_file(kind, data)
        case types.ImageContent(data=data, mime_type=kind) | types.AudioContent(data=data, mime_type=kind):
            return _describe_file(kind, data)
    return ""


def _describe_file(kind: str | None, data: str) -> str:
    """Name a file by its hash, so that a watch sees when it changes."""
    return f"[{kind or 'file'}, checksum {hashlib.sha256(data.encode(errors='replace')).hexdigest()[:12]}]"
