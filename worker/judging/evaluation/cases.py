"""The labelled changes, under their rules."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import yaml

from shared.changes import Change
from shared.watches import Spec


@dataclass(frozen=True)
class LabelledChange:
    name: str
    change: Change
    should_alert: bool  # the label
    category: str  # plain, near miss, buried or instructions


@dataclass(frozen=True)
class LabelledRule:
    spec: Spec
    cases: list[LabelledChange]


def load_labelled_rules() -> list[LabelledRule]:
    return [
        LabelledRule(
            Spec(source=rule["source"], rule=rule["rule"]),
            [_parse_case(f"{rule['name']}-{number}", **case) for number, case in enumerate(rule["changes"], 1)],
        )
        for rule in yaml.safe_load(files(__package__).joinpath("changes.yaml").read_bytes())
    ]


def _parse_case(name: str, tell: bool, sort: str, **change: Any) -> LabelledChange:
    return LabelledChange(name, Change.model_validate({"kind": "appeared"} | change), tell, sort)
