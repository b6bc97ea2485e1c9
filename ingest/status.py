"""What the console shows of ingest. Each query is served by an index, or reads only partners."""

from datetime import datetime
from typing import Any

from django.db.models import Count, QuerySet, Sum
from django.db.models.functions import TruncDate

from ingest.models import Partner, Step, Transfer
from streaming.models import Video


def quarantined() -> QuerySet[Transfer]:
    """In the admin: transfers, `?step__exact=quarantined`."""
    return Transfer.objects.filter(step=Step.QUARANTINED)


def failing_transfers() -> QuerySet[Transfer]:
    """Those whose last attempt failed. In the admin: transfers, `?failing=yes`."""
    return Transfer.objects.exclude(error="")


def failing_partners() -> QuerySet[Partner]:
    """Those whose last scan failed. In the admin: partners, `?health=failing`."""
    return Partner.objects.filter(enabled=True, failing_since__isnull=False)


def stored_per_day(since: datetime) -> QuerySet[Video, dict[str, Any]]:
    """Rows of `day`, `videos` and `bytes`. In the admin: videos, `?day=2030-01-31`."""
    return (
        Video.objects.filter(created_at__gte=since)
        .values(day=TruncDate("created_at"))
        .annotate(videos=Count("*"), bytes=Sum("size"))
        .order_by("day")
    )
