"""Documents that Casehook sends to a provider."""
