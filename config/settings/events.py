"""The outbox and its subscribers."""
