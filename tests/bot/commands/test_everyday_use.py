"""What people type and read in a working week, on a passed-in clock."""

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


def button(message, label):
    """The command that it stands for."""
    elements = [one for block in message["blocks"] if block["type"] == "actions" for one in block["elements"]]
    [found] = [one["value"] for one in elements if one["text"]["text"] == label]
    return found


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
    llm = specs.SpecContext(OWNER, Config(), lambda channel: (channel, False))
    assert str(specs.new_spec(sentence, sentence.sources[0], "UTC", llm).schedule) == schedule


def test_the_feed_of_a_status_page_tells_each_update_of_an_incident_in_one_thread(bot):
    def incident(*states):
        items = "".join(f"<item><guid>1</guid><title>API</title><description>{s}</description></item>" for s in states)
        feed = f"<rss><channel><item><guid>0</guid><title>Old</title></item>{items}</channel></rss>"
        bot.checker.site.serve("/incidents.rss", feed, headers={"Content-Type": "application/rss+xml"})
        bot.wait(hours=2)
        return bot.run()

    incident()
    bot.checker.serve('<link rel="alternate" type="application/rss+xml" href="/incidents.rss"><h1>All is well</h1>')
    bot.command(bot.checker.url)
    bot.command(button(bot.run()[0], "Watch the feed instead"))
    bot.run()
    [first] = incident("Investigating")
    [second] = incident("Resolved")
    assert "Investigating → Resolved" in visible_text(second)
    assert second["thread_ts"] == first["ts"]


def test_a_price_is_followed_further_down_and_its_limit_is_moved_by_name(bot):
    bot.watch('below 1.299,00 € named "Laser printer"', price="1.349,00 €")
    [alert] = bot.change_price("1.289,00 €")
    assert "🔔 condition met since" in bot.command("list")
    bot.command(button(alert, "Tell me each further drop"))
    bot.run()
    assert "1.289,00 € → 1.249,00 €" in visible_text(bot.change_price("1.249,00 €"))

    bot.command("change the printer one to 1.200")
    bot.command("change my laser printer watch to every 2h")
    assert "when drops below 1200 EUR · every 2 hours" in bot.command("list")
    bot.command("edit 1 any change")
    with pytest.raises(UserError, match="no limit to move"):
        bot.command("edit 1 to 1250")


def test_a_source_called_by_a_watchs_name_is_offered_and_never_guessed(bot):
    bot.watch('named "Desk lamp"')
    assert "Do you mean one more watch on the source of #1 Desk lamp?" in bot.command("lamp when below 90")
    assert "#2" not in bot.command("list")
    with pytest.raises(UserError, match="I did not understand “ping the owner”"):
        bot.command("lamp when below 90 ping the owner")
    with pytest.raises(UserError, match=r"I did not understand “chair”\. Start with what to watch"):
        bot.command("chair when below 90")


def test_the_list_tells_what_acts_and_whose_owner_has_left(bot):
    bot.watch("when below 100 then call shop")
    assert "left" not in bot.command("list", user=APPROVER)
    bot.slack.users[OWNER]["deleted"] = True
    listed = bot.command("list", user=APPROVER)
    assert "when below 100 · then call shop · every hour" in listed
    assert "its owner has left: /watch give 1 to me" in listed


def test_giving_all_away_tells_each_channel_once(bot):
    for name, channel in (("Lamp", "C01"), ("Desk", "C01"), ("Sofa", "C01"), ("Ring", "D01"), ("Vase", "D01")):
        bot.watch(f"named {name}", channel)
    bot.command("pause Sofa")
    assert bot.command("give all mine to <@U02>").startswith("@U02 now owns #1 Lamp, #2 Desk, #3 Sofa, #4 Ring")
    told = {visible_text(one).splitlines()[0]: one["channel"][0] for one in bot.run()}
    assert told == {"🤝 @U02 now owns #1 Lamp, #2 Desk, #3 Sofa.": "C", "🤝 @U02 now owns #4 Ring, #5 Vase.": "D"}
    bot.command("resume Sofa", user=APPROVER)
    assert bot.run() == []
    assert len(messages_of_kind("alert", bot.change_price(95))) == 5


def test_a_hand_over_that_the_gate_interrupts_tells_of_every_watch(bot, monkeypatch):
    for name in ("Lamp", "Desk", "Sofa"):
        bot.watch(f"named {name}")
    authorise = bot.services.gate.authorise

    def away_at_the_second(asked, id_):
        if id_ == 2:
            raise GateUnavailable("the gate does not answer")
        return authorise(asked, id_)

    with monkeypatch.context() as patch:
        patch.setattr(bot.services.gate, "authorise", away_at_the_second)
        with pytest.raises(GateUnavailable):
            bot.command("give all to <@U02>")
    bot.command("give all to <@U02>")
    told = sorted(visible_text(one).splitlines()[0] for one in bot.run())
    assert told == ["🤝 @U02 now owns #1 Lamp.", "🤝 @U02 now owns #2 Desk, #3 Sofa."]


def test_a_paused_watch_is_never_passed_over_in_silence(bot, monkeypatch):
    for name in ("Lamp", "Desk", "Sofa"):
        bot.watch(f"named {name}")
    bot.command("snooze 2, 3")
    assert "as the snooze ends. /watch resume 2 looks now." in bot.command("why 2")
    with pytest.raises(UserError, match=r"2 watches are paused\. `/watch resume 2, 3` checks them"):
        bot.command("check 2, 3")
    later = []
    monkeypatch.setattr(CommandContext, "reply_later", lambda _, work: later.append(work))
    bot.command("check 1, 2")
    bot.run()
    answer = visible_text(later[0]().blocks)
    assert "#1 Lamp is unchanged" in answer
    assert "Watch #2 is paused. /watch resume 2 checks it at once." in answer


def test_without_a_worker_whoever_needs_the_model_is_sent_to_the_operator(checker):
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
    with pytest.raises(UserError, match="#1 runs cards as tasks, and has no rule to try"):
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


def test_a_mailbox_is_called_as_people_call_it():
    assert parse_typed("the support inbox every 10m").sources == ["mail:support"]


def test_an_ordinary_word_is_not_taken_for_a_slip():
    with pytest.raises(UserError) as refusal:
        parse_typed("example.com sounds angry")
    assert "Did you mean" not in str(refusal.value)
