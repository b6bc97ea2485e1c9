"""Which of some ended runs may go, and what is remembered of those that do."""

from functools import partial

from showrunner.core import db
from showrunner.scheduler import retention, sql
from showrunner.scheduler.beat.pruning import results
from showrunner.scheduler.beat.pruning.batches import Progress
from showrunner.scheduler.models import SpentKey
from showrunner.scheduler.retention import Policy

MOST_DEAD_LETTERS = 1000

# These are conditions on the run `r` and its job `j`, which may have been removed.
KEPT_FOR = """
    CASE WHEN r.state = 'succeeded'
         THEN coalesce(j.keep_successes_for, j.keep_for, %(keep_successes_for)s)
         ELSE coalesce(j.keep_for, %(keep_for)s) END
"""
TOO_OLD = f"r.finished_at < now() - {KEPT_FOR}"
SURPLUS = "r.id = ANY(%(surplus)s::bigint[])"
# It goes early if it goes while its key must still be known.
EARLY = "r.finished_at > now() - %(keep_keys_for)s"

# A dead letter stays until someone deals with it, unless its schedule keeps making more.
DEAD_LETTER = """
    r.state = 'failed' AND r.dismissed_at IS NULL AND NOT (
        r.source IN ('schedule', 'chain') AND r.job_id IN (
            SELECT job_id FROM (
                SELECT job_id FROM scheduler_run WHERE state = 'failed' AND dismissed_at IS NULL
                ORDER BY finished_at DESC LIMIT 100 * %(most)s::int
            ) latest GROUP BY job_id HAVING count(*) > %(most)s
        )
    )
"""
# The next step, or one that leads to it, has yet to end or may be retried. Or the next step
# waits for several jobs, and has not heard from them all.
CHAIN_NEEDS_IT = f"""
    r.key NOT LIKE 'gap:%%' AND EXISTS (
        SELECT FROM scheduler_link next WHERE next.upstream_id = r.job_id AND (
            EXISTS (
                WITH RECURSIVE steps(id) AS (
                    SELECT next.downstream_id
                    UNION
                    SELECT upstream_id FROM scheduler_link, steps WHERE downstream_id = steps.id
                )
                SELECT FROM steps JOIN scheduler_run s ON s.job_id = steps.id AND s.key = r.key
                WHERE s.id <> r.id AND (
                    s.finished_at IS NULL
                    OR s.state = 'failed' AND s.dismissed_at IS NULL AND r.state = 'succeeded'
                    OR s.state <> 'succeeded' AND s.cause <> 'upstream' AND {EARLY}
                )
            ) OR {EARLY} AND EXISTS (
                SELECT FROM scheduler_link
                WHERE downstream_id = next.downstream_id AND id <> next.id
            ) AND NOT EXISTS (
                SELECT FROM scheduler_run WHERE job_id = next.downstream_id AND key = r.key
                UNION ALL
                SELECT FROM scheduler_spentkey WHERE job_id = next.downstream_id AND key = r.key
            )
        ) OFFSET 0
    )
"""
# A job that is behind has yet to fire a backfilled slot, and tells its own firing from another
# scheduler's by its latest run.
FIRING_NEEDS_IT = "r.source IN ('schedule', 'backfill') AND j.next_slot <= r.created_at"
ALERT_NEEDS_IT = f"""
    j.alert_after IS NOT NULL AND r.finished_at > now() - j.alert_after AND r.id = (
        SELECT id {sql.latest_first("j.id", "state = 'succeeded'")} LIMIT 1
    )
"""
# Without its gap, a slot that an outage or a pause skipped would seem to have run.
BACKFILL_NEEDS_IT = f"""
    r.source = 'schedule' AND r.key LIKE 'gap:%%' AND r.cause <> 'overlap' AND {EARLY}
"""
UNREPORTED = f"r.message IS NOT NULL AND {EARLY}"
# Until a follower has succeeded it may read its items, and retrying one of them may carry it on.
FAN_OUT_NEEDS_IT = """
    r.follower_id IS NOT NULL AND EXISTS (
        SELECT FROM scheduler_run WHERE id = r.follower_id AND state <> 'succeeded' OFFSET 0
    ) OR r.source = 'fan-out' AND r.state <> 'succeeded' AND EXISTS (
        SELECT FROM scheduler_run WHERE follower_id = r.id
          AND state IN ('waiting', 'queued', 'running', 'failed') AND dismissed_at IS NULL OFFSET 0
    )
"""
# A skipped slot or step may still run, by a backfill or a retry. Nobody repeats a random key.
SPENDS_ITS_KEY = f"""
    {EARLY} AND (j.id IS NOT NULL OR r.job_id < 0) AND r.key NOT LIKE 'run:%%' AND (
        r.state <> 'skipped' OR r.cause = 'shadow'
        OR r.source NOT IN ('schedule', 'backfill', 'chain')
    )
"""

# A job's span of slots is dated by the day, so that widening it seldom touches an index.
DELETE = f"""
    WITH old AS MATERIALIZED (
        SELECT r.id, r.job_id, r.key, r.state, r.slot, r.finished_at, r.task_id,
               {SPENDS_ITS_KEY} AS spent,
               r.source = 'schedule' AND r.finished_at < r.slot + '1 day' AS spanned,
               {SURPLUS} OR {TOO_OLD} AND (j.keep_for IS NOT NULL OR {KEPT_FOR} <> %(keep_for)s)
                   AS with_result
        FROM scheduler_run r LEFT JOIN scheduler_job j ON j.id = r.job_id
        WHERE r.id = ANY(%(ids)s::bigint[]) AND r.finished_at < now() - %(shortest)s AND CASE
            WHEN {SURPLUS} OR {TOO_OLD} OR r.idle AND r.finished_at < now() - %(idle)s
            THEN ({DEAD_LETTER} OR {FIRING_NEEDS_IT} OR {UNREPORTED} OR {ALERT_NEEDS_IT}
                  OR {BACKFILL_NEEDS_IT} OR {CHAIN_NEEDS_IT} OR {FAN_OUT_NEEDS_IT}) IS NOT true
        END
        FOR UPDATE OF r SKIP LOCKED
    ), keys AS (
        INSERT INTO scheduler_spentkey (job_id, key, run_id, state, slot, finished_at)
        SELECT job_id, key, id, state, slot, finished_at FROM old WHERE spent AND NOT spanned
        ON CONFLICT DO NOTHING
    ), slots AS (
        INSERT INTO scheduler_spentkey AS span (job_id, key, slot, last_slot, finished_at)
        SELECT job_id, '{SpentKey.ALL_SLOTS}', min(slot), max(slot),
               date_trunc('day', max(finished_at)) + '1 day'
        FROM old WHERE spent AND spanned GROUP BY job_id
        ON CONFLICT (job_id, key) DO UPDATE SET
            slot = greatest(
                least(span.slot, excluded.slot), now() - %(keep_keys_for)s - interval '1 day'
            ),
            last_slot = greatest(span.last_slot, excluded.last_slot),
            finished_at = greatest(span.finished_at, excluded.finished_at)
    ), attempts AS (
        DELETE FROM scheduler_attempt WHERE run_id = ANY(ARRAY(SELECT id FROM old))
    ), runs AS (
        DELETE FROM scheduler_run WHERE id = ANY(ARRAY(SELECT id FROM old))
    )
    SELECT count(*) AS runs, array_agg(task_id::text) FILTER (WHERE with_result) AS task_ids
    FROM old
"""
FORGET_KEYS = """
    DELETE FROM scheduler_spentkey WHERE id = ANY(ARRAY(
        SELECT id FROM scheduler_spentkey WHERE finished_at < now() - %(age)s
        ORDER BY finished_at LIMIT %(batch)s
    )) RETURNING id
"""
FORGET_NAMES = """
    DELETE FROM scheduler_jobname WHERE job_id = ANY(ARRAY(
        SELECT job_id FROM scheduler_jobname n WHERE removed_at < now() - %(age)s
          AND NOT EXISTS (SELECT FROM scheduler_run WHERE job_id = n.job_id OFFSET 0)
        LIMIT 10 * %(batch)s::int
    ))
"""


def delete(ids: str, policy: Policy, *, surplus: str = "{}") -> int:
    """Delete those of these runs that are too old or `surplus`, and that nothing needs."""
    limits = {"shortest": policy.shortest, "idle": retention.IDLE, "most": MOST_DEAD_LETTERS}
    [gone] = sql.fetch(DELETE, ids=ids, surplus=surplus, **policy._asdict(), **limits)
    if gone.task_ids:
        db.on_commit(partial(results.delete, gone.task_ids))
    return int(gone.runs)


def forget_keys(policy: Policy) -> Progress:
    forgotten = sql.fetch(FORGET_KEYS, age=policy.keep_keys_for, batch=sql.BATCH)
    return Progress(behind=len(forgotten) >= sql.BATCH)


def forget_names(policy: Policy) -> Progress:
    """Of the removed jobs whose last run has gone."""
    sql.fetch(FORGET_NAMES, age=policy.keep_for, batch=sql.BATCH)
    return Progress()
