"""Invoices, payment attempts and the gateway."""
