"""Links as people paste them, and what a Notion connection refuses."""

import pytest
from pydantic import ValidationError

from shared.errors import UserError
from shared.integrations.notion.config import NotionConnection
from shared.integrations.notion.ids import extract_notion_id
from shared.watches import Condition, Spec

ID = "0123456789abcdef0123456789abcdef"
OTHER = "f" * 32
DASHED = "01234567-89AB-CDEF-0123-456789ABCDEF"


def connection(**settings):
    return NotionConnection(**{"kind": "notion", "users": "everyone", "read_token_env": "TOKEN"} | settings)


@pytest.mark.parametrize(
    "link",
    [
        f"https://www.notion.so/example/Team-Tasks-{ID}?v={OTHER}&pvs=4",
        f"https://www.notion.so/Caf%C3%A9-face-{ID}/#{OTHER}",
        f"https://www.notion.so/example/{OTHER}?v={OTHER}&p={ID}&pm=s",
        f"https://www.notion.so/example/{OTHER}?v={OTHER}&amp;p={ID}",
        f"https://app.notion.com/p/example/{DASHED}?source=copy_link",
        f" {DASHED}\n",
    ],
)
def test_link_resolves_to_its_board_or_its_open_page(link):
    assert extract_notion_id(link) == ID
    connection(only=link).check_can_read("notion", Spec(source=f"https://notion.so/{ID}"))


@pytest.mark.parametrize(
    ("settings", "spec", "cause"),
    [
        ({}, {"source": f"https://www.notion.so/example?v={ID}"}, "names no board or page"),
        ({}, {"source": f"https://www.notion.so/{ID}0"}, "names no board or page"),
        ({"only": [OTHER]}, {}, "is limited to"),
        ({"only": []}, {}, "limited to nothing"),
        ({"read_token_env": None}, {}, "no read_token_env"),
        ({}, {"browser": True}, "“in browser” has no meaning"),
        ({}, {"listing": "pulls"}, "“pulls” has no meaning"),
        ({}, {"condition": Condition(test="below", number=3)}, "“when below” has no meaning"),
        ({}, {"condition": Condition(test="overdue", lasting=60)}, "“for at least” has no meaning"),
        ({}, {"condition": Condition(test="moves"), "new_only": True}, "exclude each other"),
    ],
)
def test_unsupported_watch_is_refused_with_the_cause(settings, spec, cause):
    with pytest.raises(UserError, match=cause):
        connection(**settings).check_can_read("notion", Spec(**{"source": f"https://www.notion.so/{ID}"} | spec))


def test_only_setting_refuses_board_names():
    with pytest.raises(ValidationError, match="must be a link from Notion"):
        connection(only=["Team Tasks"])
