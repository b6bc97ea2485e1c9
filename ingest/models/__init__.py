from ingest.models.partners import Partner
from ingest.models.transfers import Step, Transfer

__all__ = ["Partner", "Step", "Transfer"]
