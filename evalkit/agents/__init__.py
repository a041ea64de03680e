"""One file for each kind of agent, behind one Protocol; usage and prices."""
