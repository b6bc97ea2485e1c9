"""Importing subscribers from another biller's file: all or nothing, and safe to repeat.

sheets   CSV or xlsx to rows of text, by column name
values   dates and prices, as people write them
rows     one row, checked
merging  what a row may change of a subscription that exists
loading  the whole import
"""

from payments.importing.loading import Options, Outcome, load
from payments.importing.rows import BadRows

__all__ = ["BadRows", "Options", "Outcome", "load"]
