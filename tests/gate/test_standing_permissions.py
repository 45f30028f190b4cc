import pytest
from pydantic import ValidationError

from shared.errors import UserError
from shared.grants import verify_grant
from tests.support.gate import APPROVER, SECOND_APPROVER

STANDING = {"effect": "record", "standing": {"per_day": 2, "days": 7}}


def watch_with_permission(gate, **config):
    gate.configure(**STANDING | config)
    mandate = gate.watch()
    [permission] = gate.deliver()
    assert gate.press(permission, APPROVER).state == "done"
    return mandate


def test_a_record_needs_a_press_by_default(sqlite_gate):
    sqlite_gate.configure(effect="record")
    assert sqlite_gate.propose().state == "pending"


def test_a_standing_permission_applies_only_once_its_quorum_has_approved(gate):
    gate.configure(**STANDING, quorum=2)
    mandate = gate.watch()
    [permission] = gate.deliver()
    gate.press(permission, APPROVER)
    assert gate.propose(mandate, subject="a").state == "pending"

    gate.press(permission, SECOND_APPROVER)
    card = gate.propose(mandate, subject="b")
    grant = verify_grant(gate.grant(card), gate.store.keys.public_keys(), gate.now)
    assert grant.standing is True
    assert grant.approvers == [APPROVER, SECOND_APPROVER]
    assert gate.grant(permission) is None
    assert gate.claim(card)


def test_a_press_is_needed_again_over_the_daily_limit_and_after_the_permission_expires(gate):
    mandate = watch_with_permission(gate)
    assert [gate.propose(mandate, subject=name).state for name in "abc"] == ["granted", "granted", "pending"]
    gate.wait(days=1)
    assert gate.propose(mandate, subject="d").state == "granted"
    gate.wait(days=6)
    assert gate.propose(mandate, subject="e").state == "pending"


def test_an_edited_watch_needs_a_new_permission(sqlite_gate):
    mandate = watch_with_permission(sqlite_gate)
    sqlite_gate.watch(replaces=mandate, name="renamed")
    assert sqlite_gate.propose(mandate).state == "pending"


@pytest.mark.parametrize(
    "change", [{"standing": None}, {"approvers": [SECOND_APPROVER]}, {"url": "https://other.example/"}]
)
def test_a_change_of_policy_takes_the_permission_away(sqlite_gate, change):
    mandate = watch_with_permission(sqlite_gate)
    signed = sqlite_gate.propose(mandate, subject="a")
    sqlite_gate.configure(**STANDING | change)
    assert sqlite_gate.propose(mandate, subject="b").state == "pending"
    with pytest.raises(UserError):
        sqlite_gate.claim(signed)


def test_only_the_record_effect_can_have_a_standing_permission(sqlite_gate):
    with pytest.raises(ValidationError, match="standing needs effect"):
        sqlite_gate.configure(**STANDING | {"effect": "payment"})
