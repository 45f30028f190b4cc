import json

import pytest
from pydantic import ValidationError

from shared.logs import scrub_log_value
from shared.protocol.proposals import Evidence
from tests.support.system import running_system
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at https://hooks.example/T1/B2/abc?x=1#y failed", "at https://hooks.example/… failed"),
        ("redis://:p@ss@10.0.0.1:6379 is down", "redis://10.0.0.1:6379 is down"),
        ("https://shop.example?key=it's", "https://shop.example/…"),
        ("Bearer top\\secret!", "Bearer [hidden]!"),
        (KeyError("top\\secret"), "KeyError('[hidden]')"),
        ({"a": ["top\\secret", 7, None]}, {"a": ["[hidden]", 7, None]}),
    ],
)
def test_secrets_and_all_but_the_host_of_a_url_are_redacted(text, expected):
    assert scrub_log_value(text, ["top\\secret", "a"]) == expected


def test_input_quoted_in_a_validation_error_is_redacted():
    with pytest.raises(ValidationError) as raised:
        Evidence(link="key=abc123")
    assert "abc123" in str(raised.value)
    assert "abc123" not in scrub_log_value(str(raised.value), [])


@pytest.mark.slow
def test_a_running_watchgate_logs_each_step_without_secrets_and_serves_the_operator_tools(tmp_path):
    with running_system(tmp_path) as system:
        slack_channel = system.new_channel()
        path = "/path-secret?key=query-secret"

        def price(number):
            headers = {"Content-Type": "text/html", "ETag": f'"etag-secret-{number}"'}
            return system.site.serve(path, f'<p class="price">{number}</p>', headers=headers)

        system.slack.fail("chat.postMessage", "ratelimited")
        id_ = slack_channel.watch(f'{price(120)} select ".price" when below 100 using shop then call shop')
        system.check_json(id_)
        price(95)
        system.check_json(id_)
        slack_channel.card()
        system.site.serve(path, "", 302, {"Location": "ftp://files.example/shop-read-secret"})
        system.check_json(id_)

        def logged(event):
            return [line for line in map(json.loads, system.log().splitlines()) if line["event"] == event]

        first, changed, failed = eventually(lambda: len(lines := logged("checked")) == 3 and lines)
        [unchanged] = logged("unchanged")
        [relayed] = logged("relayed")
        assert first["cursor_before"] is None
        assert unchanged["checks"] == {str(id_): 2}
        assert changed["cursor_before"] != changed["cursor_after"]
        assert failed["cursor_before"] == failed["cursor_after"] is not None
        assert changed["watch"] == id_
        assert changed["check"] == 3
        assert changed["decision"] == {"proposed": 1}
        assert changed["keys"] == [relayed["key"]]
        assert len(changed["items"]) == 1
        assert changed["lease"]
        assert relayed["proposal"]
        assert failed["error"]
        assert "-secret" not in system.log()

        metrics = system.http("/metrics").text
        assert "polls_failed_total 1.0" in metrics
        assert 'by="slack"} 1.0' in metrics
        assert 'state="pending"} 1.0' in metrics
        assert system.http("/admin").status_code == 401
        assert len((tmp_path / "admin.token").read_text()) > 40
        doctor = system.cli("doctor")
        retry = system.cli("retry")
        assert doctor.returncode == 0, doctor.stdout
        assert doctor.stdout.splitlines()[-1] == "All is well.", doctor.stdout
        assert doctor.stderr == "", doctor.stdout
        assert retry.returncode == 0
        assert retry.stdout == "There are no dead letters.\n"
