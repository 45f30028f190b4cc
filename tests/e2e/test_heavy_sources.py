"""Heavy sources beside an ordinary one, through the real processes, each limited to 1 GB of memory."""

import re
import resource

import pytest

from tests.support.documents import DOCUMENT_SHAPES
from tests.support.system import running_system, visible_text
from tests.support.waiting import eventually
from worker.limited_process import MAX_MEMORY_BYTES

SLOW_XPATH = 'select "' + "//*[count(" * 6 + "//*" + ") > 1]" * 6 + '"'

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def limited_system(tmp_path):
    with running_system(tmp_path) as limited_system:
        for process in limited_system.children().values():
            process.rlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        yield limited_system


def test_a_million_changed_numbers_cause_an_alert(limited_system):
    slack_channel = limited_system.new_channel()
    shape = DOCUMENT_SHAPES["JSON numbers"]
    for version in (0, 1):
        document = shape.document(shape.max_units, version)
        limited_system.site.serve(slack_channel.path, document.body, headers=document.headers)
        slack_channel.send("check 1" if version else slack_channel.url)
        assert eventually(lambda kind="alert" if version else "notice": slack_channel.posted(kind), 250)
    [(detail,)] = limited_system.sql("SELECT detail FROM watch_check WHERE outcome = 'changed'")
    assert int(re.sub(r"\D", "", detail)) > 1_000_000


def test_an_alert_does_not_wait_for_seven_pages_with_a_slow_xpath(limited_system):
    slack_channel = limited_system.new_channel()
    slow = limited_system.new_channel()
    slack_channel.watch_price()
    for number in range(7):
        slow.send(f"{limited_system.site.serve(f'/slow/{number}', '<p>x</p>' * 500)} {SLOW_XPATH}")
    eventually(lambda: sum(request.path.startswith("/slow/") for request in limited_system.site.requests) == 7, 60)
    slack_channel.change_price(95)
    assert "95" in visible_text(slack_channel.wait_for_post("alert"))
    assert limited_system.sql("SELECT DISTINCT watch_id FROM watch_check") == [(slack_channel.number,)]
