"""Precision and recall of the duplicate and contradiction checks, on model-labelled pairs.

The model that tuned the checks also wrote and labelled the pairs. The held-out set was written
after the checks were finished, and must not be tuned on.
"""

import sys
from pathlib import Path

from evalkit.lifecycle.claims import Claim
from evalkit.lifecycle.likeness import relate

DATA = Path(__file__).parent / "data"


def main() -> None:
    for name in sys.argv[1:] or ("tuning", "held_out"):
        lines = (DATA / f"lesson_pairs_{name}.tsv").read_text(encoding="utf-8").splitlines()
        outcomes = []
        for label, first, second in (line.split("\t") for line in lines):
            relation = relate(Claim.of(first), Claim.of(second))
            outcomes.append((label, relation.kind if relation else "neither"))
            if name == "tuning" and label != outcomes[-1][1]:
                print(f"  {label}, called {outcomes[-1][1]}: {first} / {second}")
        for kind in ("duplicate", "conflict"):
            right = outcomes.count((kind, kind))
            called = sum(said == kind for _, said in outcomes)
            present = sum(label == kind for label, _ in outcomes)
            print(f"{name:9} {kind:10} precision {right}/{called}  recall {right}/{present}")


if __name__ == "__main__":
    main()
