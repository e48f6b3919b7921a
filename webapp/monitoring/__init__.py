"""Incidents, alerts, metrics and rollups, all derived from stored rows."""
