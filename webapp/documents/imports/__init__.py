"""Registers the cases that a CSV file lists."""
