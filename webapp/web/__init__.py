"""What pages, the API and the hook route share."""
