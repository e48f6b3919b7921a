"""Counts over time, kept up to date outside intake. docs/reports.md says how."""
