"""Deleting old history, a batch at a time. A job's firing point is not in it."""

from datetime import timedelta

from scheduler import sql
from scheduler.conf import setting

IDLE_RETENTION = timedelta(hours=1)

# A dead letter stays until someone deals with it, and an idle run while a chain may look for it.
PRUNE = """
    WITH old AS MATERIALIZED (
        SELECT id FROM scheduler_run r
        WHERE idle = %(idle)s AND finished_at < now() - %(age)s
          AND (state <> 'failed' OR dismissed_at IS NOT NULL)
          AND NOT (idle AND finished_at > now() - %(retention)s AND EXISTS (
              SELECT FROM scheduler_link this JOIN scheduler_link other USING (downstream_id)
              WHERE this.upstream_id = r.job_id AND other.id <> this.id
          ))
        ORDER BY finished_at LIMIT %(batch)s FOR UPDATE SKIP LOCKED
    ), attempts AS (
        DELETE FROM scheduler_attempt WHERE run_id = ANY(ARRAY(SELECT id FROM old))
    )
    DELETE FROM scheduler_run WHERE id = ANY(ARRAY(SELECT id FROM old)) RETURNING id
"""


def prune() -> int:
    """Delete a batch of idle runs and a batch of others, and say how many went."""
    retention = timedelta(days=setting("SCHEDULER_RETENTION_DAYS"))
    return sum(
        len(sql.fetch(PRUNE, idle=idle, age=age, retention=retention, batch=sql.BATCH))
        for idle, age in [(True, min(IDLE_RETENTION, retention)), (False, retention)]
    )
