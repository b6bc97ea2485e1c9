from streaming.admin import customers, plans, videos

__all__ = ["customers", "plans", "videos"]
