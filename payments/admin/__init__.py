from payments.admin import invoices, oversight, payments, reversals, subscriptions

__all__ = ["invoices", "oversight", "payments", "reversals", "subscriptions"]
