"""Retirement and admission rules, and the ledger."""
