"""`/watch cost`, with the real gate deciding which watches the sender may see."""

from types import SimpleNamespace

import pytest

from bot.commands.context import CommandContext, Services
from bot.commands.llm import handle_cost
from shared.errors import UserError
from shared.tables.spending import format_dollars
from worker.llm.types import Payer


@pytest.fixture
def cost_command(sqlite_gate, any_db_llm):
    def run_command(arguments=""):
        workspace = SimpleNamespace(channels_of=lambda user: {})
        services = Services(any_db_llm.db, sqlite_gate.client("bot"), workspace, any_db_llm.config)
        context = CommandContext(
            services, SimpleNamespace(user="U01", channel="C01", message_at=None), arguments, any_db_llm.now
        )
        return handle_cost(context).text.splitlines()

    with sqlite_gate.serving():
        yield run_command


def test_cost_shows_what_the_sender_may_see_against_each_budget(cost_command, sqlite_gate, any_db_llm):
    llm = any_db_llm
    watches = [("U01", "C01", "mine"), ("U02", "C01", "<!here>"), ("U02", "C02", "hidden"), ("U01", "C01", "idle")]
    mine, colleagues, hidden, idle = (
        sqlite_gate.watch(owner, channel, name=name).id for owner, channel, name in watches
    )
    assert cost_command()[0].startswith("No model has been asked yet")

    llm.record_spending(
        1200, Payer("U01", mine), input_tokens=100, cache_read_tokens=900, output_tokens=50, discarded=2
    )
    llm.record_spending(250_000, Payer("U01", mine), at=llm.now.replace(day=1), cache_write_tokens=900)
    llm.record_spending(9_000_000, Payer("U01", mine), at=llm.now.replace(month=2), discarded=50)
    llm.record_spending(500_000, Payer("U02", colleagues))
    llm.record_spending(700_000, Payer("U02", hidden), discarded=50)
    llm.record_spending(100_000, Payer("U01"))
    assert cost_command() == [
        f"#{colleagues} &lt;!here&gt; · $0.50 of $1.00 today · $0.50 of $5.00 this month",
        f"#{mine} mine · $0.0012 of $1.00 today · $0.25 of $5.00 this month",
        "You · $0.10 of $3.00 today · $0.35 of $20.00 this month",
        "The workspace · $1.30 of $10.00 today · $1.55 of $100.00 this month",
        "You and these watches this month: 4 calls · 1,900 tokens in (900 from the cache), 50 out",
        "Model output discarded as made up: 2",
    ]
    assert cost_command(f"#{colleagues}")[1] == "Its owner <@U02> · $1.20 of $3.00 today · $1.20 of $20.00 this month"
    assert cost_command("idle")[0] == f"#{idle} idle · $0.00 of $1.00 today · $0.00 of $5.00 this month"
    with pytest.raises(UserError, match=f"There is no watch #{hidden}"):
        cost_command(str(hidden))


def test_a_small_amount_is_not_shown_as_zero():
    assert list(map(format_dollars, (0, 3, 100, 10_000, 1234 * 10**6))) == [
        "$0.00",
        "under $0.0001",
        "$0.0001",
        "$0.01",
        "$1,234.00",
    ]
