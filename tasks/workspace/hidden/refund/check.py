from shop import refund

assert refund(1000) == 850
assert refund(100) == 0
