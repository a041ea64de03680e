"""A tiny shop. Amounts are whole euro cents."""


def total(prices):
    return sum(prices)
