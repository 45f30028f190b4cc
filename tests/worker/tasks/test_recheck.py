"""A task's card is true when it is pressed."""

from evals import purchase
from shared.protocol.proposals import ProposalState


def test_a_price_that_moved_before_the_press_is_not_ordered_and_the_task_works_anew(world):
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


def test_a_card_proposed_again_rests_on_what_was_read_then_and_not_on_what_the_task_has_read_since(world):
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


def test_a_source_that_cannot_be_read_holds_the_action_up(world):
    purchase.start_purchase(world)
    world.run()
    world.web.serve("/cedar", "Down", 503)
    world.press()
    [card] = world.cards(ProposalState.GRANTED)
    assert "/cedar: the server answered 503" in card.recheck_failure
    purchase.serve_offer(world, "cedar", 110)
    world.execute()
    assert len(world.shop.orders()) == 1
