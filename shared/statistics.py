"""What the gate counts for the operator."""

from shared.proposals import ProposalState
from shared.values import Value


class GateStatistics(Value):
    proposals: dict[ProposalState, int]
    parcels: int  # that wait to be delivered
    frozen: bool
