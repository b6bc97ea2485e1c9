"""Walking one job's runs, newest first: to keep only so many, or because its retention changed.

A trigger asks for the second kind, since the sweeps have passed the job's older runs.
"""

from showrunner.scheduler import sql
from showrunner.scheduler.beat.pruning import runs
from showrunner.scheduler.beat.pruning.batches import Progress
from showrunner.scheduler.models import Trim
from showrunner.scheduler.retention import Policy

JOBS = 200
# A trim steps over the runs that stay. A job that keeps more than this many is trimmed after only
# some of its runs, so that the cost for each run is the same whatever the count.
EXACT = 100

REQUEST = """
    INSERT INTO scheduler_trim (job_id, passed)
    SELECT j.id, kept FROM (
        SELECT job_id, count(*) AS runs FROM scheduler_run
        WHERE id = ANY(%(ids)s::bigint[]) GROUP BY job_id
    ) r JOIN scheduler_job j ON j.id = r.job_id, coalesce(j.keep_last, %(keep_last)s::int) kept
    WHERE random() * kept < runs * %(exact)s
      AND NOT EXISTS (SELECT FROM scheduler_trim WHERE job_id = j.id)
"""
NOT_PASSED = """
    finished_at IS NOT NULL AND NOT idle
    AND (slot, id) < (coalesce(t.slot, 'infinity'), coalesce(t.run_id, 0))
"""
# A lateral join gives one trim's rows after another's, so the limit cuts only the last one short.
NEXT = f"""
    SELECT t.id AS trim, t.job_id, r.id, r.slot, t.passed + r.place AS passed,
           t.passed + r.place > t.kept AS surplus
    FROM (
        SELECT t.*, coalesce(
            (SELECT keep_last FROM scheduler_job WHERE id = t.job_id), %(keep_last)s::int
        ) AS kept
        FROM scheduler_trim t ORDER BY id LIMIT %(jobs)s
    ) t LEFT JOIN LATERAL (
        SELECT *, row_number() OVER () AS place FROM (
            SELECT id, slot {sql.latest_first("t.job_id", NOT_PASSED)}
            OFFSET CASE WHEN t.slot IS NULL THEN t.passed END LIMIT %(batch)s
        ) older
    ) r ON true
    LIMIT %(batch)s
"""


def request(ids: str, policy: Policy) -> None:
    """Owe a trim to those jobs of these runs that keep only so many."""
    sql.fetch(REQUEST, ids=ids, keep_last=policy.keep_last, exact=EXACT)


def step(policy: Policy) -> Progress:
    if not (rows := sql.fetch(NEXT, keep_last=policy.keep_last, jobs=JOBS, batch=sql.BATCH)):
        return Progress()
    trims, last = {row.trim for row in rows}, rows[-1]
    Trim.objects.filter(pk__in=trims).delete()
    if is_full := len(rows) >= sql.BATCH and last.id is not None:
        # At the back of the line, so that a long history holds up no other job's trim.
        Trim.objects.create(job_id=last.job_id, passed=last.passed, slot=last.slot, run_id=last.id)
    ids = sql.array(row.id for row in rows if row.id)
    deleted = runs.delete(ids, policy, surplus=sql.array(row.id for row in rows if row.surplus))
    return Progress(deleted, is_full or len(trims) >= JOBS)
