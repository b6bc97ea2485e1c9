"""Giving transfers their runs, no faster than a partner's connections come free.

A backlog waits in its own table. Were each of its files a run, most would start only to be put off.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ingest.models import Partner, Transfer
from ingest.models.transfers import ACTIVE, JOB
from showrunner.core import advisory, clock
from showrunner.scheduler import runs
from showrunner.scheduler.models import Gate, Run

# A connection is kept for a run that comes back this soon, or new runs would always be first.
SOON = timedelta(seconds=2)


def request_due(partner: Partner) -> None:
    """Each scan calls it, and so does each run that has finished with its connection."""
    due = partner.transfers.filter(due_at__lte=Now()).order_by("due_at")
    if not due.exists():
        return
    with transaction.atomic():
        # Two that counted the same room would both fill it.
        if advisory.try_lock(("ingest.requests", partner.pk)):
            in_line = unfinished_runs(partner).exclude(gate=Gate.TIME, due_at__gt=Now() + SOON)
            room = max(0, len(partner.transfer_slots) - in_line.count())
            free = due.select_for_update(skip_locked=True)
            for transfer_id in free.values_list("pk", flat=True)[:room]:
                run = runs.request(JOB, key=f"{transfer_id} {clock.now()}", args=[str(transfer_id)])
                Transfer.objects.filter(pk=transfer_id).update(due_at=None, run_id=run.pk)


def rejoin_line(transfer: Transfer) -> None:
    """Ahead of every file that arrived after it."""
    Transfer.objects.filter(pk=transfer.pk).update(due_at=transfer.created_at)
    request_due(transfer.partner)


def unfinished_runs(partner: Partner) -> QuerySet[Run]:
    """Those of the partner's transfers that still need a connection."""
    requested = partner.transfers.filter(step__in=ACTIVE, due_at=None)
    # Not a join, which the planner may start from the unfinished runs of every job.
    ids = list(requested.values_list("run_id", flat=True))
    return Run.objects.filter(pk__in=ids, finished_at=None)
