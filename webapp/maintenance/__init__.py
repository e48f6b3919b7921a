"""Retention, backup, copy and checks."""
