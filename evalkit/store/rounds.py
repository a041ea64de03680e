"""The trials behind the lesson scores, in the order that they were planned."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalkit.store.database import Store
from evalkit.store.trials import CURRENT_SUCCESS, DRIFT, FINGERPRINTS, Series, parameters

_PAGE = 500  # rounds
_TRAINING_REPEATS = 4  # further repeats of one selection tell the planner little
_RESULT = f"""{{
    'repeat': repeat, 'task_hash': task_hash, 'success': {CURRENT_SUCCESS}, 'cost': cost,
    'input': input_tokens, 'output': output_tokens,
    'answered': success IS NOT NULL OR grader IS NOT NULL,
    'stale': coalesce(model <> $model OR grader <> fingerprint, false) }}"""


def drawn_rounds(
    store: Store,
    series: Series,
    fingerprints: Mapping[str, str],
    after: str,
    *,
    only_last: bool = False,
) -> list[dict[str, Any]]:
    """A page of `ablate`'s rounds, each with the `results` of the draws that were launched."""
    return store.records(
        f"""WITH page AS MATERIALIZED (
            FROM rounds WHERE agent = $agent AND started_at > greatest($after::TIMESTAMP, {DRIFT})
            ORDER BY started_at {"DESC LIMIT 1" if only_last else f"LIMIT {_PAGE}"}
        ), landed AS (
            SELECT block AS id, list({_RESULT}) AS results
            FROM tries LEFT JOIN {FINGERPRINTS} USING (task_hash)
            WHERE block IN (SELECT id FROM page) AND replaced IS NULL
                AND started_at >= (SELECT min(started_at) FROM page)
            GROUP BY block
        )
        SELECT * REPLACE (started_at::VARCHAR AS started_at, coalesce(results, []) AS results)
        FROM page LEFT JOIN landed USING (id) ORDER BY page.started_at""",
        parameters(series, fingerprints) | {"after": after},
    )


def fixed_rounds(
    store: Store, series: Series, fingerprints: Mapping[str, str], after: str
) -> list[dict[str, Any]]:
    """Paired trials, which train the planner: a row for each run and selection."""
    return store.records(
        f"""SELECT snapshot, mask, max(started_at)::VARCHAR AS started_at,
            list({_RESULT} ORDER BY started_at, id) AS results
        FROM tries JOIN {FINGERPRINTS} USING (task_hash)
        WHERE agent = $agent AND lineup IS NOT NULL
            AND started_at > greatest($after::TIMESTAMP, {DRIFT})
            AND repeat < {_TRAINING_REPEATS} AND plan <> 'check' AND success IS NOT NULL
            AND (snapshot IS NOT NULL OR arm = 'none')
        GROUP BY run, snapshot, mask ORDER BY max(started_at)""",
        parameters(series, fingerprints) | {"after": after},
    )


def lesson_ids(store: Store, snapshot: str | None) -> tuple[str, ...]:
    query = "SELECT list_transform(lessons, lambda lesson: lesson.id) FROM snapshots WHERE id = ?"
    found = store.rows(query, [snapshot])
    return tuple(found[0][0]) if found else ()


def history_mark(store: Store, agent: str, until: str) -> list[int]:
    """Changes when anything up to `until` has been regraded, repriced, added, lost or set aside."""
    [row] = store.rows(
        # A grader that fails on a reply in every call changes nothing after the first time.
        f"""SELECT (SELECT count(success) + count(DISTINCT (id, grader)) FROM regrades),
            (SELECT count(*) FROM reprices), count(*), epoch_us({DRIFT})
        FROM rounds WHERE agent = $agent AND started_at <= $until::TIMESTAMP""",
        {"agent": agent, "until": until},
    )
    return list(row)


def has_lesson_evidence(store: Store) -> bool:
    query = "SELECT 1 FROM rounds UNION ALL SELECT 1 FROM tries WHERE len(opened) > 0 LIMIT 1"
    return bool(store.rows(query))


def drawn_trials(store: Store, series: Series, fingerprints: Mapping[str, str]) -> tuple[int, int]:
    """How many of `ablate`'s trials still count, and how many are stale."""
    [(valid, total)] = store.rows(
        f"""SELECT count(fingerprint) FILTER (agent = $agent AND coalesce(model = $model, true)
                AND coalesce(grader = fingerprint, true) AND started_at > {DRIFT}), count(*)
        FROM tries LEFT JOIN {FINGERPRINTS} USING (task_hash)
        WHERE lineup IS NULL AND arm = 'ablate' AND success IS NOT NULL""",
        parameters(series, fingerprints),
    )
    return valid, total - valid


def openings(store: Store, series: Series, skills: Sequence[str]) -> dict[str, tuple[int, int]]:
    """For each skill: in how many trials the agent opened it, and in how many it could have."""
    found = store.rows(
        """SELECT skill, count(*) FILTER (list_contains(opened, skill)), count(*) FROM (
            SELECT opened, unnest(list_intersect(lessons, ?::VARCHAR[])) AS skill FROM trials
            WHERE agent = ? AND coalesce(model = ?, true) AND stop IS NOT NULL
        ) GROUP BY skill""",
        [list(skills), series.agent, series.model],
    )
    return {skill: (opened, offered) for skill, opened, offered in found}


def cached_shares(store: Store, series: Series) -> tuple[float, float]:
    """The shares of input tokens read from, and written to, a prompt cache in the first trials."""
    [row] = store.rows(
        """SELECT coalesce(sum(read) / nullif(sum(total), 0), 0),
            coalesce(sum(written) / nullif(sum(total), 0), 0)
        FROM (
            SELECT input_tokens AS total, cache_read_tokens AS read, cache_write_tokens AS written
            FROM tries WHERE agent = ? AND coalesce(model = ?, true) ORDER BY started_at LIMIT 200
        )""",
        [series.agent, series.model],
    )
    return row[0], row[1]
