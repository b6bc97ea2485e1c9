"""Moving one file, step by step, from a partner's server to the bucket."""

from ingest.models.transfers import JOB
from ingest.transfers.operations import dismiss, recheck, release, release_deliveries, retry
from ingest.transfers.requests import request_due

__all__ = ["JOB", "dismiss", "recheck", "release", "release_deliveries", "request_due", "retry"]
