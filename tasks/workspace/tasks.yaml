# The first two need a lesson from home/notes.md. The third needs none.
- id: price
  prompt: Add show_price(cents) to the shop package. It returns the price as customers see it.
  files: shop
  hidden: hidden/price
  check: python3 check.py
- id: refund
  prompt: Add refund(cents) to the shop package. It returns the cents that the customer gets back.
  files: shop
  hidden: hidden/refund
  check: python3 check.py
- id: slug
  prompt: Add slug(name) to the shop package. It joins the name's words, in lower case, with hyphens.
  files: shop
  hidden: hidden/slug
  check: python3 check.py
