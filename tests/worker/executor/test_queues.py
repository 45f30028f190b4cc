"""The executor's process shares out its threads by connection."""

import threading
from unittest.mock import Mock

import pytest

from shared.protocol.claims import GrantOffer
from worker.executor import main


@pytest.mark.slow
def test_a_server_that_hangs_holds_up_no_other_connection(monkeypatch):
    offers = [GrantOffer(proposal=f"p{number}", token="t", connection="hangs") for number in range(20)]
    offers.append(GrantOffer(proposal="other", token="t", connection="works"))
    other_is_done = threading.Event()
    saw_it_done = []

    def execute(offer):
        if offer.connection == "works":
            other_is_done.set()
        saw_it_done.append(other_is_done.wait(3))

    monkeypatch.setattr(main, "GateClient", lambda *_: Mock(take_offers=lambda wait: offers))
    monkeypatch.setattr(main, "Executor", lambda *_: Mock(execute=execute))
    for name in ("load_public_keys", "load_config"):
        monkeypatch.setattr(main, name, Mock())
    lifecycle = Mock(stopping=threading.Event())
    lifecycle.run_until_stopped = lambda: lifecycle.repeat.call_args_list[0].args[0]()

    main.run(Mock(), lifecycle)

    assert saw_it_done == [True] * len(offers)
