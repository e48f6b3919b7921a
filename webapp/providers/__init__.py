"""The kinds of sender that Casehook knows, by the name that a source stores."""

from webapp.providers.accessful import Accessful
from webapp.providers.base import Provider
from webapp.providers.smartpdf import SmartPdf

PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        Accessful(),
        SmartPdf(),
    )
}
