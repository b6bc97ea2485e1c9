"""The ways in which a transfer stops short. Each message is written for an operator."""


class IngestError(Exception):
    """A failure that may pass, so the transfer is tried again."""


class PartnerError(IngestError):
    """The partner's server cannot be used, or refused a request."""


class Disconnected(PartnerError):
    """The connection could not be made, or dropped, or went silent."""


class Missing(PartnerError):
    """The server has no such file or folder."""


class StoreError(IngestError):
    """S3 cannot be used, or does not hold what was sent."""


class StoreAway(StoreError):
    """S3 did not answer, or said that the fault is its own."""


class PartsRefused(StoreError):
    """S3 will not join an upload's parts. Resuming it would only meet the same refusal."""


class SourceChanged(Exception):
    """The file is no longer the one that the scan saw. Its transfer is dropped."""


class InvalidFile(Exception):
    """The file is not a whole video. Its transfer is quarantined."""


class Busy(Exception):
    """Someone else has the transfer, or every connection. Nothing failed: come back later."""


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, IngestError) else repr(error)
