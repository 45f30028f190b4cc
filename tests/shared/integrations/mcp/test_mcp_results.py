"""The many shapes in which servers return JSON and text."""

import json

import pytest
from mcp.types import CallToolResult

from shared.integrations.mcp.results import answer_of
from shared.tools.definitions import Tool

ONE, TWO = {"key": "A"}, {"key": "B"}


def answer(*blocks, structured=None, **tool):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    result = CallToolResult.model_validate({"content": content, "structuredContent": structured})
    return answer_of(result, Tool.model_validate({"effect": "read"} | tool), ["the-token"])


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        (["On branch main"], None, "On branch main"),
        (["42"], None, "42"),
        (["[ ] to do"], None, "[ ] to do"),
        ([f"\ufeff {json.dumps([ONE])}\r\n"], None, [ONE]),
        ([json.dumps(ONE), json.dumps(TWO)], None, [ONE, TWO]),
        ([], None, []),
        (["Found 1:", json.dumps(ONE)], None, 'Found 1:\n{"key": "A"}'),
        (["Here it is"], ONE, ONE),
        (["Here it is"], {}, "Here it is"),
        (["a"], {"result": "a"}, "a"),
        (["a\nb"], {"content": "a\nb"}, "a\nb"),
        ([json.dumps({"content": "a\nb"})], {"content": "a\nb"}, "a\nb"),
        ([json.dumps(ONE)], {"content": json.dumps(ONE)}, ONE),
        ([json.dumps(ONE)], {"result": [ONE]}, [ONE]),
        ([], {"result": []}, []),
        ([json.dumps({"result": "ok"})], {"result": "ok"}, {"result": "ok"}),
        (["5"], {"result": 5}, {"result": 5}),
        (["cut \ud83d"], {"title": "cut \ud83d the-token"}, {"title": "cut ? …"}),
        ([{"type": "resource", "resource": {"uri": "file:///a", "text": json.dumps(ONE)}}], None, ONE),
        ([{"type": "resource_link", "uri": "file:///a", "name": "a"}], None, "a: file:///a"),
    ],
)
def test_a_result_is_json_or_text(blocks, structured, expected):
    assert answer(*blocks, structured=structured) == expected


def test_a_list_of_one_block_is_still_a_list_if_the_tool_has_an_id():
    assert answer(json.dumps(ONE), id="key") == [ONE]
    assert answer(json.dumps({"tickets": [ONE]}), id="key") == {"tickets": [ONE]}


def test_a_wrapper_that_the_settings_name_is_kept():
    assert answer(json.dumps(ONE), structured={"result": [ONE]}, items="result") == {"result": [ONE]}


def test_an_image_is_one_line_that_changes_with_it():
    first, second = (
        answer({"type": "image", "mimeType": "image/png", "data": data * 999}) for data in ("AAAA", "BBBB")
    )

    assert first != second
    assert first.startswith("[image/png, checksum ")
    assert len(first) < 40
