"""A gateway's statement or a company's ledger, from a CSV file. See docs/statements.md."""

from duebell.payments.statements.columns import COLUMNS, NEEDED
from duebell.payments.statements.reading import Dialect, Statement, read_statement
from duebell.payments.statements.words import CHOICES, Meaning

__all__ = ["CHOICES", "COLUMNS", "NEEDED", "Dialect", "Meaning", "Statement", "read_statement"]
