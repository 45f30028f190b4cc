"""`/watch cost`, with the real gate deciding which watches the sender may see."""

from types import SimpleNamespace

import pytest

from bot.commands.context import Context, Services
from bot.commands.cost import cost
from shared.errors import Problem
from shared.spending import dollars
from worker.models import Payer


@pytest.fixture
def typed(plain_desk, stored_asker):
    def typed(words=""):
        workspace = SimpleNamespace(channels_of=lambda user: {})
        services = Services(stored_asker.db, plain_desk.client("bot"), workspace, stored_asker.config)
        context = Context(
            services, SimpleNamespace(user="U01", channel="C01", message_at=None), words, stored_asker.now
        )
        return cost(context).text.splitlines()

    with plain_desk.served():
        yield typed


def test_cost_shows_what_the_sender_may_see_against_each_budget(typed, plain_desk, stored_asker):
    asker = stored_asker
    watches = [("U01", "C01", "mine"), ("U02", "C01", "<!here>"), ("U02", "C02", "hidden"), ("U01", "C01", "idle")]
    mine, ours, hidden, idle = (plain_desk.watch(who, where, name=name).id for who, where, name in watches)
    assert typed()[0].startswith("No model has been asked yet")

    asker.spend(1200, Payer("U01", mine), input_tokens=100, cache_read_tokens=900, output_tokens=50, discarded=2)
    asker.spend(250_000, Payer("U01", mine), at=asker.now.replace(day=1), cache_write_tokens=900)
    asker.spend(9_000_000, Payer("U01", mine), at=asker.now.replace(month=2), discarded=50)
    asker.spend(500_000, Payer("U02", ours))
    asker.spend(700_000, Payer("U02", hidden), discarded=50)
    asker.spend(100_000, Payer("U01"))
    assert typed() == [
        f"#{ours} &lt;!here&gt; · $0.50 of $1.00 today · $0.50 of $5.00 this month",
        f"#{mine} mine · $0.0012 of $1.00 today · $0.25 of $5.00 this month",
        "You · $0.10 of $3.00 today · $0.35 of $20.00 this month",
        "The workspace · $1.30 of $10.00 today · $1.55 of $100.00 this month",
        "You and these watches this month: 4 calls · 1,900 tokens in (900 from the cache), 50 out",
        "Invented by the model and discarded: 2",
    ]
    assert typed(f"#{ours}")[1] == "Its owner <@U02> · $1.20 of $3.00 today · $1.20 of $20.00 this month"
    assert typed("idle")[0] == f"#{idle} idle · $0.00 of $1.00 today · $0.00 of $5.00 this month"
    with pytest.raises(Problem, match=f"There is no watch #{hidden}"):
        typed(str(hidden))


def test_a_small_amount_is_not_shown_as_nothing():
    assert list(map(dollars, (0, 3, 100, 10_000, 1234 * 10**6))) == [
        "$0.00",
        "under $0.0001",
        "$0.0001",
        "$0.01",
        "$1,234.00",
    ]
