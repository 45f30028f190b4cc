"""A task's sources are rechecked between approval and execution."""

from evals import purchase
from shared.protocol.proposals import ProposalState


def test_price_change_before_approval_stops_the_order_and_the_work_is_redone(world):
    purchase.start_purchase(world)
    world.run()
    purchase.serve_offer(world, "birch", 150)
    world.press()
    [card] = world.cards()
    assert card.state is ProposalState.NOT_DONE
    assert "95 EUR → 150 EUR" in card.cause
    assert world.shop.orders() == []

    assert world.finish().state == "completed"
    assert [order.json["payload"] for order in world.shop.orders()] == [{"supplier": "cedar", "price": 110}]
    assert "birch: 150" in world.outcome().artifacts["recommendation"]


def test_card_proposed_again_is_rechecked_against_its_original_readings(world):
    purchase.start_purchase(world)
    world.run()
    world.shop.serve("/orders", "", 500)
    world.press()
    world.run()
    purchase.serve_offer(world, "birch", 150)
    world.press("again", state=ProposalState.UNKNOWN)
    world.wait(minutes=10)
    world.press()
    assert len(world.shop.orders()) == 1


def test_unreadable_source_delays_the_action(world):
    purchase.start_purchase(world)
    world.run()
    world.web.serve("/cedar", "Down", 503)
    world.press()
    [card] = world.cards(ProposalState.GRANTED)
    assert "/cedar: the server answered 503" in card.recheck_failure
    purchase.serve_offer(world, "cedar", 110)
    world.execute()
    assert len(world.shop.orders()) == 1
