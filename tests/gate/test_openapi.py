"""Requests generated from the gate's own OpenAPI description, valid and not."""

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.generation import GenerationMode

pytestmark = pytest.mark.slow


def test_no_request_gets_a_500(gate):
    card = gate.propose()
    statuses = set()
    with gate.serving(), httpx.Client(base_url=gate.url, trust_env=False, verify=False) as client:
        schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
        for found in schema.get_all_operations():
            for mode in GenerationMode:
                send_some(gate, card, found.ok(), mode, statuses)
    assert statuses >= {200, 409, 422}


def send_some(gate, card, operation, mode, statuses):
    if mode is GenerationMode.NEGATIVE and not (operation.body or operation.path_parameters):
        return
    token = gate.store.keys.tokens().get(next(iter(operation.tags or []), None), "")
    real = {"proposal": card.proposal.id, "digest": card.proposal.digest, "mandate": card.mandate.id}

    @settings(max_examples=10, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(operation.as_strategy(generation_mode=mode))
    def send(case):
        # no long poll
        case.query = {}
        case.headers = {"Authorization": f"Bearer {token}"} if token else {}
        for _ in range(2):
            response = case.call(base_url=gate.url)
            case.validate_response(response, checks=[not_a_server_error])
            statuses.add(response.status_code)
            if isinstance(case.body, dict):  # once more with ids that exist, to get past "there is no such"
                case.body |= {name: value for name, value in real.items() if name in case.body}

    send()
