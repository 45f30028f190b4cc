from shared.tables.tasks import Task
from shared.watches import TASK_SOURCE, Contract, Criterion


def test_a_digest_lists_its_own_channels_tasks(bot):
    bot.watch("in digest", "C01")
    for channel, goal in (("C01", "Compare the price lists"), ("C02", "Plan the offsite")):
        contract = Contract(goal=goal, criteria=(Criterion(kind="artifact", subject="advice"),))
        mandate = bot.gate.watch(channel=channel, source=TASK_SOURCE, then=None, contract=contract)
        with bot.db.write() as session:
            session.add(Task(mandate=mandate.id, owner="U01", created_at=bot.now, changed_at=bot.now, due_at=None))
    digest = str(bot.digest("C01", days=1))
    assert "Compare the price lists" in digest
    assert "offsite" not in digest
