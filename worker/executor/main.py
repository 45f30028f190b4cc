"""The executor's process. It asks the gate for work, and feeds a broker that no other process can reach."""

from shared.claims import Offer
from shared.config import load_config
from shared.gate_client import GateClient
from shared.grants import load_public_keys
from shared.running import Life
from shared.settings import Settings
from shared.tls import authorities
from worker.brokers import consuming
from worker.clients.mail.credentials import keep_tokens_alive
from worker.executor.base import TIMEOUT
from worker.executor.executing import Executor


def run(settings: Settings, life: Life) -> None:
    gate = GateClient(settings.gate_address, settings.token("executor"))
    load_public_keys(settings.public_keys)  # fail now, not at the first approval
    authorities()
    config = load_config(settings.config_file)
    executor = Executor(gate, config, settings.public_keys)
    in_hand: set[str] = set()

    def execute(offered: str) -> None:
        offer = Offer.model_validate_json(offered)
        try:
            if not life.stopping.is_set():
                executor.execute(offer)
        finally:
            in_hand.discard(offer.proposal)

    def keep_mail_tokens_alive() -> None:
        keep_tokens_alive(config, "write")

    with consuming(execute, None, threads=8, patience=TIMEOUT + 5) as send:

        def ask_for_work() -> bool:
            for offer in gate.offers(wait=20):
                if offer.proposal not in in_hand:
                    in_hand.add(offer.proposal)
                    send(offer.model_dump_json())
            return True

        life.repeat(ask_for_work, pause=0, finish=False)
        life.repeat(keep_mail_tokens_alive, pause=86_400, finish=False)
        life.wait()
