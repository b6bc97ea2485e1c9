from ninja import Router

from streaming.api import customers, plans, videos

router = Router()
for module in (customers, plans, videos):
    router.add_router("", module.router)
