"""Everyday commands and their replies, on a simulated clock."""

import pytest

from bot.commands.context import CommandContext
from bot.grammar import specs
from bot.llm_jobs import run_llm_job
from bot.views.watches import watch_name
from shared.config import Config
from shared.errors import UserError
from shared.jobs.llm import TranslationRequest, TranslationResult
from shared.protocol.client import GateUnavailable
from shared.watches import AllowedAction, Spec
from tests.support.bot import messages_of_kind
from tests.support.gate import APPROVER, OWNER
from tests.support.sentences import parse_typed
from tests.support.system import visible_text

BOARD = "b7d55bf47057511385c8141871bf7635"
PAGE = "1883fdfb249b58f5b44587dff6eabc06"


def button_command(message, label):
    """Return the command that the button with this label sends."""
    elements = [element for block in message["blocks"] if block["type"] == "actions" for element in block["elements"]]
    [command] = [element["value"] for element in elements if element["text"]["text"] == label]
    return command


def test_neither_the_list_nor_the_digest_is_green_during_an_outage(bot):
    bot.checker.serve('{"status": "ok"}')
    bot.command(f'{bot.checker.url} when status != "ok"')
    bot.run()
    bot.checker.serve('{"status": "down"}', 503)
    bot.wait(minutes=6)
    bot.run()
    assert "🔴 not OK since Mon 22 Mar 10:06 CET" in bot.command("list")
    bot.command("digest daily")
    assert "has not been OK since Mon 22 Mar 10:06 CET" in bot.digest(days=1)
    bot.checker.serve('{"status": "ok"}')
    bot.wait(days=3)
    assert "is OK again after 4 days" in visible_text(bot.run())
    assert "✅ active" in bot.command("list")


@pytest.mark.parametrize(
    ("clauses", "schedule"),
    [
        ("when down", "every 5 minutes"),
        ("when down every 2h", "every 2 hours"),
        ("when down for at least 2h", "every 5 minutes"),
        ("depth > 5k for 10 min", "every 2 minutes"),
        ("depth > 5k for 1 min", "every minute"),
        ("depth > 5k for 2 days", "every hour"),
        ("when below 100", "every hour"),
    ],
)
def test_the_default_schedule_is_quick_enough_for_the_condition(clauses, schedule):
    sentence = parse_typed(f"example.com {clauses}")
    context = specs.SpecContext(OWNER, Config(), lambda channel: (channel, False))
    assert str(specs.new_spec(sentence, sentence.sources[0], "UTC", context).schedule) == schedule


def test_updates_of_one_incident_in_a_status_feed_are_posted_in_one_thread(bot):
    def publish_incident(*states):
        item = "<item><guid>1</guid><title>API</title><description>{}</description></item>"
        items = "".join(item.format(state) for state in states)
        feed = f"<rss><channel><item><guid>0</guid><title>Old</title></item>{items}</channel></rss>"
        bot.checker.site.serve("/incidents.rss", feed, headers={"Content-Type": "application/rss+xml"})
        bot.wait(hours=2)
        return bot.run()

    publish_incident()
    bot.checker.serve('<link rel="alternate" type="application/rss+xml" href="/incidents.rss"><h1>All is well</h1>')
    bot.command(bot.checker.url)
    bot.command(button_command(bot.run()[0], "Watch the feed instead"))
    bot.run()
    [first] = publish_incident("Investigating")
    [second] = publish_incident("Resolved")
    assert "Investigating → Resolved" in visible_text(second)
    assert second["thread_ts"] == first["ts"]


def test_a_price_watch_can_follow_further_drops_and_be_edited_by_name(bot):
    bot.watch('below 1.299,00 € named "Laser printer"', price="1.349,00 €")
    [alert] = bot.change_price("1.289,00 €")
    assert "🔔 condition met since" in bot.command("list")
    bot.command(button_command(alert, "Alert on each further drop"))
    bot.run()
    assert "1.289,00 € → 1.249,00 €" in visible_text(bot.change_price("1.249,00 €"))

    bot.command("change the printer one to 1.200")
    bot.command("change my laser printer watch to every 2h")
    assert "when drops below 1200 EUR · every 2 hours" in bot.command("list")
    bot.command("edit 1 any change")
    with pytest.raises(UserError, match="no threshold to change"):
        bot.command("edit 1 to 1250")


def test_a_watch_name_used_as_a_source_needs_confirmation(bot):
    bot.watch('named "Desk lamp"')
    assert "Do you mean one more watch on the source of #1 Desk lamp?" in bot.command("lamp when below 90")
    assert "#2" not in bot.command("list")
    with pytest.raises(UserError, match="I did not understand “ping the owner”"):
        bot.command("lamp when below 90 ping the owner")
    with pytest.raises(UserError, match=r"I did not understand “chair”\. Start with what to watch"):
        bot.command("chair when below 90")


def test_the_list_shows_actions_and_departed_owners(bot):
    bot.watch("when below 100 then call shop")
    assert "left" not in bot.command("list", user=APPROVER)
    bot.slack.users[OWNER]["deleted"] = True
    listed = bot.command("list", user=APPROVER)
    assert "when below 100 · then call shop · every hour" in listed
    assert "its owner has left: /watch give 1 to me" in listed


def test_giving_away_all_watches_notifies_each_channel_once(bot):
    for name, channel in (("Lamp", "C01"), ("Desk", "C01"), ("Sofa", "C01"), ("Ring", "D01"), ("Vase", "D01")):
        bot.watch(f"named {name}", channel)
    bot.command("pause Sofa")
    assert bot.command("give all mine to <@U02>").startswith("@U02 now owns #1 Lamp, #2 Desk, #3 Sofa, #4 Ring")
    summaries = {visible_text(message).splitlines()[0]: message["channel"][0] for message in bot.run()}
    assert summaries == {"🤝 @U02 now owns #1 Lamp, #2 Desk, #3 Sofa.": "C", "🤝 @U02 now owns #4 Ring, #5 Vase.": "D"}
    bot.command("resume Sofa", user=APPROVER)
    assert bot.run() == []
    assert len(messages_of_kind("alert", bot.change_price(95))) == 5


def test_a_transfer_interrupted_by_a_gate_outage_still_announces_every_watch(bot, monkeypatch):
    for name in ("Lamp", "Desk", "Sofa"):
        bot.watch(f"named {name}")
    authorise = bot.services.gate.authorise

    def fail_for_the_second_watch(request, id_):
        if id_ == 2:
            raise GateUnavailable("the gate is unreachable")
        return authorise(request, id_)

    with monkeypatch.context() as patch:
        patch.setattr(bot.services.gate, "authorise", fail_for_the_second_watch)
        with pytest.raises(GateUnavailable):
            bot.command("give all to <@U02>")
    bot.command("give all to <@U02>")
    summaries = sorted(visible_text(message).splitlines()[0] for message in bot.run())
    assert summaries == ["🤝 @U02 now owns #1 Lamp.", "🤝 @U02 now owns #2 Desk, #3 Sofa."]


def test_check_and_why_mention_that_a_watch_is_paused(bot, monkeypatch):
    for name in ("Lamp", "Desk", "Sofa"):
        bot.watch(f"named {name}")
    bot.command("snooze 2, 3")
    assert "when the snooze ends. /watch resume 2 checks it now." in bot.command("why 2")
    with pytest.raises(UserError, match=r"2 watches are paused\. `/watch resume 2, 3` checks them"):
        bot.command("check 2, 3")
    deferred = []
    monkeypatch.setattr(CommandContext, "reply_later", lambda _, work: deferred.append(work))
    bot.command("check 1, 2")
    bot.run()
    reply = visible_text(deferred[0]().blocks)
    assert "#1 Lamp is unchanged" in reply
    assert "Watch #2 is paused. /watch resume 2 checks it at once." in reply


def test_an_llm_job_without_a_worker_says_to_tell_the_operator(checker):
    with pytest.raises(UserError, match=r"cannot ask the model\. Tell the operator, then send this again"):
        run_llm_job(
            checker.db,
            TranslationRequest(user=OWNER, text="a.example jeden Tag", today="Monday 2027-03-22"),
            TranslationResult,
        )


def test_a_queue_has_no_rule_to_try(bot, monkeypatch):
    run = AllowedAction(action="run", connection="notion", target=BOARD)
    queue = bot.gate.watch().model_copy(update={"spec": Spec(source=f"https://www.notion.so/{BOARD}", then=run)})
    monkeypatch.setattr(bot.services.gate, "search_mandates", lambda scope: [queue])
    with pytest.raises(UserError, match="#1 runs Notion rows as tasks, and has no rule to try"):
        bot.command('try 1 if "it is urgent"')


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"example/Team-Tasks-{BOARD}?v={PAGE}&pvs=4", "Team Tasks in Notion"),
        (f"{BOARD}?v={PAGE}", "Notion b7d55bf4"),
        (f"example/Team-Tasks-{BOARD}?p={PAGE}", "Notion 1883fdfb"),
    ],
)
def test_a_notion_watch_has_a_short_name(path, name):
    assert watch_name(Spec(source=f"https://www.notion.so/{path}")) == name


def test_a_mailbox_can_be_named_in_plain_words():
    assert parse_typed("the support inbox every 10m").sources == ["mail:support"]


def test_an_ordinary_word_is_not_treated_as_a_typo():
    with pytest.raises(UserError) as refusal:
        parse_typed("example.com sounds angry")
    assert "Did you mean" not in str(refusal.value)
