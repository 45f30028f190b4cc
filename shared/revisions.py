"""The versions of a mandate, as the gate's ledger records them."""

from pydantic import AwareDatetime

from shared.mandates import Mandate
from shared.values import Value


class MandateRevision(Value):
    mandate: Mandate
    since: AwareDatetime
