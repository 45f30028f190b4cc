"""Numbers as people and shops write them."""

from shared.amounts.choosing import former_amount, main_amount
from shared.amounts.currencies import currency_of, is_same_currency
from shared.amounts.finding import Amount, find_amounts, is_same_unit, parse_amount

__all__ = [
    "Amount",
    "currency_of",
    "find_amounts",
    "former_amount",
    "is_same_currency",
    "is_same_unit",
    "main_amount",
    "parse_amount",
]
