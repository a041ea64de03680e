from shop import show_price

assert show_price(1250) == "12.50 EUR"
assert show_price(5) == "0.05 EUR"
