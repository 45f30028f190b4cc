"""Valid and invalid requests, generated from the gate's own OpenAPI description."""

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
        for result in schema.get_all_operations():
            for mode in GenerationMode:
                send_generated_requests(gate, card, result.ok(), mode, statuses)
    assert statuses >= {200, 409, 422}


def send_generated_requests(gate, card, operation, mode, statuses):
    if mode is GenerationMode.NEGATIVE and not (operation.body or operation.path_parameters):
        return
    token = gate.store.keys.tokens().get(next(iter(operation.tags or []), None), "")
    existing_ids = {"proposal": card.proposal.id, "digest": card.proposal.digest, "mandate": card.mandate.id}

    @settings(max_examples=10, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(operation.as_strategy(generation_mode=mode))
    def send(case):
        case.query = {}  # drop `wait`, so that no request blocks
        case.headers = {"Authorization": f"Bearer {token}"} if token else {}
        for _ in range(2):
            response = case.call(base_url=gate.url)
            case.validate_response(response, checks=[not_a_server_error])
            statuses.add(response.status_code)
            if isinstance(case.body, dict):  # repeat with ids that exist, to get past the "not found" errors
                case.body |= {name: value for name, value in existing_ids.items() if name in case.body}

    send()
