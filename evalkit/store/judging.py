"""What judges have cost."""

from evalkit.store.database import Store


def mean_judge_cost(store: Store, agent: str) -> float:
    query = "SELECT avg(grader_cost) FROM tries WHERE agent = ? AND lineup IS NOT NULL"
    return store.rows(query, [agent])[0][0] or 0.0
