from console.models.api import IdempotencyKey, Token

__all__ = ["IdempotencyKey", "Token"]
