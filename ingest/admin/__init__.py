from ingest.admin import partners, transfers

__all__ = ["partners", "transfers"]
