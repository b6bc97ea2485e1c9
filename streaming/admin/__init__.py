from streaming.admin import videos

__all__ = ["videos"]
