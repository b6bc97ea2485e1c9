from ninja import Router

from payments.api import holds, ledger, subscriptions

router = Router()
for module in (subscriptions, ledger, holds):
    router.add_router("", module.router)
