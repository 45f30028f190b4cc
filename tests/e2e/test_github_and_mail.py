"""GitHub and mail from sentence to action, through the real processes."""

import hmac
import json

import pytest

from shared.text.toml import to_toml
from tests.support.gate import APPROVER, OWNER
from tests.support.github import GitHubServer
from tests.support.llm_answers import scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.mail import ADDRESS, ENVIRONMENT, MailServers, make_email
from tests.support.system import configured_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def connected_system(tmp_path_factory):
    with (
        GitHubServer() as github_server,
        MailServers() as servers,
        ClaudeServer() as claude,
        configured_system(tmp_path_factory.mktemp("home")) as system,
    ):
        system.github = github_server
        system.account = servers.account()
        system.claude = claude
        system.env |= (
            github_server.environment
            | ENVIRONMENT
            | {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        )
        system.env["HUB_HOOK"] = "hook-secret"
        tables = {
            "github": github_server.connection(only=["acme/*"], hook_secret_env="HUB_HOOK"),
            "support": system.account.settings(approvers=[APPROVER], only=["INBOX", "@customer.example"]),
        }
        with (system.home / "watchgate.toml").open("a") as file:
            for name, table in tables.items():
                file.write(
                    f"[connections.{name}]\n" + "".join(f"{key} = {to_toml(value)}\n" for key, value in table.items())
                )
        system.start()
        yield system
        assert "Traceback" not in system.log()
        assert system.slack.refusals == []


@pytest.fixture
def slack_channel(connected_system):
    return connected_system.new_channel(private=True)


def test_a_mail_becomes_a_drafted_reply_that_is_edited_approved_and_sent_once(connected_system, slack_channel):
    account = connected_system.account
    account.deliver(make_email("Old news"))
    connected_system.claude.answer = scripted_judge(action="reply", text="We are sorry.")
    number = slack_channel.watch('mail:support if "the customer may leave" then reply')
    account.deliver(make_email("We are leaving.", reply_to="billing@customer.example"))
    slack_channel.command(f"check {number}")
    card = slack_channel.card()
    for fact in ("To: billing@customer.example", "Re: My order", "We are sorry.", "We are leaving.", ADDRESS):
        assert fact in visible_text(card)

    slack_channel.slack.press(APPROVER, card, "edit")
    slack_channel.slack.submit(APPROVER, {"text": "We are very sorry."})
    slack_channel.slack.press(APPROVER, slack_channel.card(1), "approve")
    slack_channel.card(1, saying="Done")
    [sent] = account.submitted
    assert sent.rcpt_tos == ["billing@customer.example"]
    assert sent.mail.get_content().strip() == "We are very sorry."
    assert "unchanged" in slack_channel.command(f"check {number}")
    assert account.unread_count() == 2
    slack_channel.command(f"delete {number}")


def test_a_newer_mail_in_the_thread_withdraws_the_card(connected_system, slack_channel):
    connected_system.claude.answer = scripted_judge(action="reply", text="We are sorry.")
    number = slack_channel.watch('mail:support if "the customer may leave" then reply')
    first = connected_system.account.deliver(make_email("We are leaving soon.", subject="Contract"))
    slack_channel.command(f"check {number}")
    slack_channel.card()
    connected_system.account.deliver(make_email("Never mind.", subject="Contract", replying_to=first))
    slack_channel.command(f"check {number}")
    assert "Never mind." in visible_text(slack_channel.card(saying="Withdrawn"))
    slack_channel.command(f"delete {number}")


def test_a_mailbox_is_found_by_its_address_and_shown_in_public_only_after_a_warning(connected_system):
    public = connected_system.new_channel()
    assert "You may use mail:support" in public.command("sales@example.com")
    assert "everybody in the workspace can read" in public.command(f'{ADDRESS} when contains "refund"')
    warning = public.ephemerals(OWNER)[-1]
    assert public.id not in public.command("list")
    assert public.slack.messages(public.id) == []
    public.slack.press(OWNER, warning, warning["blocks"][-1]["elements"][0]["action_id"])
    assert "mail:support" in visible_text(public.wait_for_post("notice"))


def test_every_way_of_sending_mail_to_a_public_channel_gives_a_warning(connected_system, slack_channel):
    public = connected_system.new_channel()
    number = slack_channel.watch("mail:support")
    in_public = f"in #room-{public.id[1:]}"
    for command in (
        f"mail:support then post {in_public}",
        f"edit {number} then post {in_public}",
        f"edit {number} {in_public}",
    ):
        assert f"In #{public.id}, everybody in the workspace can read" in slack_channel.command(command)
    assert "has stored mail, so it cannot watch another" in slack_channel.command(
        f"edit {number} {public.url} {in_public}"
    )
    assert public.slack.messages(public.id) == []
    slack_channel.command(f"delete {number}")


def test_a_trial_does_not_send_filtered_items_to_the_model(connected_system, slack_channel):
    connected_system.claude.answer = scripted_judge()
    repository = connected_system.github.repository("acme/tried")
    numbers = [
        slack_channel.watch(f'{source} subject "invoice"') for source in ("mail:support", "github:acme/tried issues")
    ]
    for subject in ("Invoice", "Farewell party"):
        connected_system.account.deliver(make_email("We are leaving.", subject=subject))
        repository.open(subject, "We are leaving.", by="alice")
    for number in numbers:
        slack_channel.command(f"check {number}")
        assert "1 would have been reported" in slack_channel.command(f'try {number} if "the customer may leave"')
        slack_channel.command(f"delete {number}")
    assert "Farewell party" not in json.dumps(connected_system.claude.requests)


def test_no_reply_is_drafted_to_a_mail_that_was_followed_up_before_the_check(connected_system, slack_channel):
    connected_system.claude.answer = scripted_judge(action="reply", text="We are sorry.")
    number = slack_channel.watch('mail:support if "the customer may leave" then reply')
    first = connected_system.account.deliver(make_email("We are leaving in May.", subject="Notice"))
    connected_system.account.deliver(make_email("Never mind.", subject="Notice", replying_to=first))
    slack_channel.command(f"check {number}")
    assert "We are leaving in May." in visible_text(slack_channel.wait_for_post("alert"))
    assert slack_channel.posted("card") == []
    slack_channel.command(f"delete {number}")


def test_a_page_watch_sends_mail_only_to_recipients_that_its_connection_allows(connected_system, slack_channel):
    slack_channel.price(120)
    assert "limited to" in slack_channel.command(f"{slack_channel.url} then email boss@elsewhere.example")
    slack_channel.slack.press(APPROVER, slack_channel.watch_until_proposed("email buyer@customer.example"), "approve")
    slack_channel.card(saying="Done")
    sent = connected_system.account.submitted[-1]
    assert sent.rcpt_tos == ["buyer@customer.example"]
    assert "120 → 95" in sent.mail.get_content()


def test_a_webhook_wakes_a_watch_whose_comment_is_approved_raises_no_alert_and_is_undone(
    connected_system, slack_channel
):
    repository = connected_system.github.repository("acme/proxy")
    assert "limited to acme/*" in slack_channel.command("github:other/proxy issues")
    connected_system.claude.answer = scripted_judge(action="comment", text="Please stay.")
    number = slack_channel.watch('github:acme/proxy issues with edits if "the customer may leave" then comment')
    issue = repository.open("We are leaving", "It crashes.", by="alice")
    connected_system.sql(f"UPDATE watch_check SET at = '2020-01-01 00:00:00.000000' WHERE watch_id = {number}")
    body = json.dumps({"action": "opened", "issue": {"number": 1}, "repository": {"full_name": "acme/proxy"}}).encode()
    headers = {
        "X-Hub-Signature-256": f"sha256={hmac.digest(b'hook-secret', body, 'sha256').hex()}",
        "X-GitHub-Event": "issues",
    }
    assert connected_system.http("/hooks/github", content=body, headers=headers).status_code == 200

    slack_channel.slack.press(APPROVER, slack_channel.card(), "approve")
    done = slack_channel.card(saying="Done")
    earlier_requests = len(connected_system.claude.requests)
    assert issue.comments[-1].body.startswith("Please stay.")
    slack_channel.command(f"check {number}")
    assert slack_channel.posted("alert") == []
    assert len(connected_system.claude.requests) == earlier_requests
    slack_channel.slack.press(OWNER, done, "undo")
    slack_channel.slack.press(APPROVER, slack_channel.card(1), "approve")
    slack_channel.card(1, saying="Done")
    assert issue.comments == []
    slack_channel.command(f"delete {number}")


def test_an_issue_is_watched_until_it_is_closed(connected_system, slack_channel):
    issue = connected_system.github.repository("acme/cache").open("It crashes", "On start.", by="alice")
    number = slack_channel.watch("acme/cache#1 til its closed")
    issue.close(by="carol")
    slack_channel.command(f"check {number}")
    assert "carol" in visible_text(slack_channel.wait_for_post("alert"))
    assert "has ended" in visible_text(slack_channel.wait_for_post("notice", 1))


def test_a_refused_credential_pauses_its_watches_with_one_notice_and_they_resume(connected_system, slack_channel):
    github_server = connected_system.github
    first = github_server.repository("acme/one")
    second = github_server.repository("acme/two")
    numbers = [slack_channel.watch(f"github:acme/{name} releases") for name in ("one", "two")]
    tokens = dict(github_server.tokens)
    github_server.tokens.clear()
    first.release("v1.0.0")
    second.release("v2.0.0")
    for _ in range(4):
        assert "could not check" in slack_channel.command(f"check {numbers[0]}")
    assert "are paused" in visible_text(slack_channel.wait_for_post("notice", 2))
    assert "could not check since" in slack_channel.command(f"show {numbers[1]}")

    github_server.tokens.update(tokens)
    slack_channel.command(f"check {numbers[0]}")
    alerts = [slack_channel.wait_for_post("alert", index) for index in (0, 1)]
    assert "v2.0.0" in visible_text(alerts)
    eventually(lambda: "works again" in visible_text(slack_channel.posted("notice")[-1]))
    assert len(slack_channel.posted("notice")) == 4
