from console.models.api import IdempotencyKey, Token
from console.models.incidents import Incident
from console.models.tallies import Tally

__all__ = ["IdempotencyKey", "Incident", "Tally", "Token"]
