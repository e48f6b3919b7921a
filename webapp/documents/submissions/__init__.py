"""Sends documents to providers, and sends them again. A call that may be billed is never repeated on a guess."""
