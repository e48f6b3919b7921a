"""The kinds of sender that Casehook knows, by the name that a source stores."""

from webapp.providers.accessful import Accessful
from webapp.providers.any_hmac import AnyHmac
from webapp.providers.base import Provider
from webapp.providers.github import GitHub
from webapp.providers.smartpdf import SmartPdf
from webapp.providers.standard import Standard
from webapp.providers.stripe import Stripe

PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        Accessful(),
        SmartPdf(),
        Standard(),
        Stripe(),
        GitHub(),
        AnyHmac(),
    )
}
