from ninja import Router

from streaming.api import videos

router = Router()
router.add_router("", videos.router)
