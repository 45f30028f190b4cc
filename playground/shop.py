"""The sample shop: one item with a price, and the orders that it has received."""

import threading
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from playground import files
from shared.errors import UserError
from shared.text import visible_json
from shared.values import utcnow

ITEM_NAME = "Espresso machine"
MAX_PRICE_LENGTH = 300
FEED_LENGTH = 20


def _now() -> str:
    return utcnow().isoformat(timespec="seconds")


class Price(BaseModel):
    number: int = 1
    text: str = "120"
    at: str = Field(default_factory=_now)

    @property
    def since(self) -> datetime:
        return datetime.fromisoformat(self.at)


class Order(BaseModel):
    key: str
    payload: str
    at: str = Field(default_factory=_now)


class ShopState(BaseModel):
    prices: list[Price] = Field(default_factory=lambda: [Price()], min_length=1)  # newest first
    orders: list[Order] = []  # oldest first


class Shop:
    def __init__(self, home: Path) -> None:
        self._file, self._lock = home / "shop.json", threading.Lock()
        self.state = files.load_model(self._file, ShopState)
        self._save()

    @property
    def price(self) -> Price:
        return self.state.prices[0]

    def set_price(self, typed: str) -> None:
        """Any text will do, so that people can see what a watch makes of “1.299,00 €” or “sold out”."""
        text = " ".join(typed.split())
        if not 0 < len(text) <= MAX_PRICE_LENGTH or any(char < " " or char in "\ufffe\uffff" for char in text):
            raise UserError(f"A price is text of 1 to {MAX_PRICE_LENGTH} characters, such as 95.")
        with self._lock:
            if text != self.price.text:
                self._save(prices=[Price(number=self.price.number + 1, text=text), *self.state.prices][:FEED_LENGTH])

    def place_order(self, key: str, payload: JsonValue) -> bool:
        """Whether the order is new."""
        with self._lock:
            if any(order.key == key for order in self.state.orders):
                return False
            self._save(orders=[*self.state.orders, Order(key=key, payload=visible_json(payload))])
            return True

    def _save(self, **changes: object) -> None:
        books = self.state.model_copy(update=changes)
        files.save_model(self._file, books)
        self.state = books
