"""Callbacks at a steady rate while the heaviest background work is all under way."""
