"""The business records: customers, plans, subscriptions and videos."""
