"""The way out: destinations, dispatch and redeliveries."""
