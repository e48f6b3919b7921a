"""Casehook: receives providers' callbacks, keeps them, and gets them to your own services."""
