"""Questions about the trials of one series: an agent's settings and the model that it reports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalkit.store.database import Store
from evalkit.store.schema import COST_AT_RATES

# `grader` is null where no grader had a say, as after a timeout. Such a result always stands.
CURRENT_SUCCESS = "CASE WHEN coalesce(tries.grader = fingerprint, true) THEN success::DOUBLE END"
FINGERPRINTS = """(SELECT key AS task_hash, value ->> '$' AS fingerprint
    FROM json_each($fingerprints))"""
STOPPED = "(stop <> 'done' AND NOT (stop = 'truncated' AND tries.success))"
# Other calls to the agent, such as `doctor`'s canary, are stored as trials too.
ON_A_TASK = "(lineup IS NOT NULL OR plan NOT IN ('draft', 'doctor'))"
# Once `nightly` has found drift, earlier trials describe a model that is gone.
DRIFT = """(SELECT make_timestamp((coalesce(max(since), 0) * 1e6)::BIGINT)
    FROM nights WHERE agent = $agent)"""


@dataclass(frozen=True)
class Series:
    agent: str
    model: str | None = None
    trials: int = 0
    priced: int = 0  # how many of them have a known cost
    mean_cost: float | None = None
    top_cost: float | None = None  # the 99th percentile, so that one freak cannot block a budget
    mean_input: float | None = None  # tokens


class Slot(NamedTuple):
    """What a stored trial must match to serve one arm of one task."""

    task_hash: str
    memory_hash: str
    copy: int
    lineup: str
    fingerprint: str


def parameters(series: Series, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """For a query that keeps to the trials that count now."""
    return {"agent": series.agent, "model": series.model, "fingerprints": json.dumps(fingerprints)}


def series_of(store: Store, agent: str) -> Series:
    """The model that `agent` reported last, and what its trials have cost."""
    if not store.exists:
        return Series(agent)
    [row] = store.remembered(
        f"""WITH latest AS (SELECT arg_max(model, started_at) AS name FROM tries WHERE agent = $1)
        SELECT any_value(name), count(*), count(cost + grader_cost), avg(cost + grader_cost),
            quantile_disc(cost + grader_cost, 0.99), avg(input_tokens)
        FROM tries, latest
        WHERE agent = $1 AND stop IS NOT NULL AND coalesce(model = name, true) AND {ON_A_TASK}""",
        agent,
    )
    return Series(agent, *row)


def last_agent(store: Store, settings: Mapping[str, Any]) -> str | None:
    """The agent that last ran with these settings, for when its program is not installed."""
    runs = store.rows("SELECT agent, settings FROM runs ORDER BY started_at DESC")
    wanted = json.loads(json.dumps(settings))
    return next((agent for agent, held in runs if json.loads(held) == wanted), None)


def price_sources(store: Store, series: Series) -> set[str]:
    """Of the trials that can be repriced from their tokens. An unknown cost has ""."""
    query = """SELECT DISTINCT coalesce(price_source, '') FROM tries
        WHERE agent = ? AND input_tokens IS NOT NULL AND price_source IS DISTINCT FROM 'agent'"""
    return {row[0] for row in store.rows(query, [series.agent])} if series.trials else set()


def mean_cost_at(store: Store, series: Series, rates: Sequence[float] | None) -> float | None:
    """What `series.mean_cost` would be after repricing."""
    [(mean,)] = store.rows(
        f"""SELECT avg(if(price_source = 'agent', cost, {COST_AT_RATES}) + grader_cost)
        FROM tries, (SELECT $3::DOUBLE[] AS rates)
        WHERE agent = $1 AND coalesce(model = $2, true) AND {ON_A_TASK}""",
        [series.agent, series.model, rates and list(rates)],
    )
    return None if mean is None else float(mean)


def to_regrade(store: Store, series: Series, fingerprints: Mapping[str, str]) -> list[Any]:
    """(id, task hash, lineup, reply) of replies whose grader has changed, or failed."""
    if not series.trials:
        return []
    return store.rows(
        f"""SELECT id, task_hash, coalesce(lineup, ''), coalesce(output, '') FROM tries
        WHERE replaced IS NULL AND id IN (
            SELECT id FROM tries JOIN {FINGERPRINTS} USING (task_hash)
            WHERE agent = $agent AND coalesce(model = $model, true) AND replaced IS NULL
                AND (grader <> fingerprint OR grader = fingerprint AND success IS NULL)
        ) ORDER BY block""",
        parameters(series, fingerprints),
    )


def paired_trials(
    store: Store,
    series: Series,
    slots: Sequence[Slot],
    *,
    arms: int,
    repeats: int | None,
    plan: str | None,
) -> dict[str, Any]:
    """For each task and repeat, the trials of one block, as arrays.

    A block serves if it holds all the arms, or was planned for just these arms and can be finished.
    `slots` go by task, and then by arm.
    """
    return store.arrays(
        f"""WITH slots AS (
            SELECT slot // $arms AS task, slot % $arms AS place, part[1] AS task_hash,
                part[2] AS memory_hash, part[3]::UTINYINT AS copy, part[4] AS wanted,
                part[5] AS fingerprint
            FROM (
                SELECT unnest(range($count)) AS slot, split(unnest(split($slots, ',')), ' ') AS part
            )
        ), found AS MATERIALIZED (
            SELECT task, place, repeat, split_part(block, '.', 1)::VARCHAR AS opener,
                split_part(block, '.', 2)::BIGINT AS number, hash(block) AS block_key,
                lineup = wanted AS planned, coalesce(model = $model, true) AS in_series,
                {CURRENT_SUCCESS} AS success, cost, seed, epoch(started_at) AS started,
                coalesce({STOPPED}, false) AS stopped,
                success IS NOT NULL OR grader IS NOT NULL AS answered
            FROM tries JOIN slots USING (task_hash, memory_hash, copy)
            WHERE agent = $agent AND replaced IS NULL AND lineup IS NOT NULL
                AND coalesce(repeat < $repeats, true) AND coalesce(plan = $plan, true)
        ), chosen AS (
            SELECT arg_min(block_key, started - answers * 1e10) AS block_key FROM (
                SELECT task, repeat, block_key, sum(answered::INT) AS answers,
                    min(started) AS started
                FROM found GROUP BY task, repeat, block_key
                HAVING bool_and(in_series) AND (count(*) = $arms OR bool_and(planned))
                    AND min(started) >= epoch({DRIFT})
            ) GROUP BY task, repeat
        )
        SELECT task, place, repeat, ('0x' || opener)::BIGINT AS opener, number, started, stopped,
            seed, answered, coalesce(success, 'nan') AS success, coalesce(cost, 'nan') AS cost
        FROM found SEMI JOIN chosen USING (block_key)""",
        {
            # DuckDB reads one text in a fraction of the time and memory of lists, or of JSON.
            "slots": ",".join(" ".join(map(str, slot)) for slot in slots),
            "count": len(slots),
            "agent": series.agent,
            "model": series.model,
            "arms": arms,
            "repeats": repeats,
            "plan": plan,
        },
    )


def paired_tasks(store: Store, series: Series, arms: Sequence[str]) -> set[str]:
    """The tasks on which arms of these names have been compared, whatever their lessons were."""
    query = """SELECT DISTINCT task_hash FROM tries
        WHERE agent = $1 AND coalesce(model = $2, true) AND lineup IS NOT NULL AND arm IN $3
        GROUP BY task_hash, block HAVING count(DISTINCT arm) = len($3)"""
    return {row[0] for row in store.rows(query, [series.agent, series.model, list(arms)])}


def find_trials(store: Store, prefix: str) -> list[dict[str, Any]]:
    with store.connect():
        ids = store.rows("SELECT DISTINCT id FROM tries WHERE id ^@ ? LIMIT 2", [prefix])
        return [
            store.records(
                """SELECT *, (SELECT any_value(prompt) FROM tasks WHERE tasks.id = task_hash)
                AS prompt FROM trials WHERE id = ? ORDER BY started_at DESC LIMIT 1""",
                [trial],
            )[0]
            for (trial,) in ids
        ]


def lesson_texts(store: Store, snapshot: str | None) -> dict[str, str]:
    return dict(store.rows("SELECT id, text FROM lessons WHERE snapshot = ?", [snapshot]))


def kept_by_checks(store: Store, agent: str, set_hash: str) -> set[str]:
    """Lessons that an earlier prune's check found the home could not do without."""
    query = "SELECT unnest(responsible) FROM checks WHERE agent = ? AND set_hash = ?"
    return {row[0] for row in store.rows(query, [agent, set_hash])}


def stored_ids(store: Store, *tables: str) -> set[str]:
    query = " UNION ALL ".join(f"SELECT id FROM {table}" for table in tables)
    return {row[0] for row in store.rows(query)} if store.exists else set()


def judgement_cost(store: Store, series: Series) -> float:
    """What the judge has cost where it was paid, on average."""
    query = "SELECT avg(grader_cost) FROM tries WHERE agent = ? AND grader_cost > 0"
    return (series.trials and store.rows(query, [series.agent])[0][0]) or 0.0


def dear_tasks(store: Store, series: Series) -> dict[str, float]:
    """The median cost of each task on which that is above `top_cost`, by the task's hash."""
    query = """SELECT task_hash, quantile_disc(cost + grader_cost, 0.5) AS usual FROM tries
        WHERE agent = ? AND coalesce(model = ?, true) GROUP BY 1 HAVING usual > 1.001 * ?"""
    return dict(store.rows(query, [series.agent, series.model, series.top_cost]))


def mean_judge_cost(store: Store, agent: str) -> float:
    query = "SELECT avg(grader_cost) FROM tries WHERE agent = ? AND lineup IS NOT NULL"
    return store.rows(query, [agent])[0][0] or 0.0
