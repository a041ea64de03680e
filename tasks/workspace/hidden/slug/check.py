from shop import slug

assert slug("Blue  Mug") == "blue-mug"
