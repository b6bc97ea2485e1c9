from streaming.models.videos import Video

__all__ = ["Video"]
