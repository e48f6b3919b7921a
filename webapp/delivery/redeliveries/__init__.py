"""Operators' orders to deliver events again."""
