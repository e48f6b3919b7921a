"""Turns curl's error codes into messages for an operator."""

import errno
import re

import pycurl

from webapp.outbound.types import Cause
from webapp.text import clean

# TLS alerts, as OpenSSL words them. In TLS 1.3 they come after the handshake, as an error in reading.
_CERTIFICATE_ALERT = re.compile(r"alert (unknown ca|(bad|unsupported) certificate|certificate \w+)")
_UNKNOWN_AUTHORITY = re.compile(r"self.signed certificate|unable to get local issuer")


def explain(code: int, detail: str, *, host: str, os_error: int, connected: bool) -> tuple[Cause, str]:
    detail = clean(detail, 200).rstrip(". ")
    if code == pycurl.E_SSL_CERTPROBLEM:
        return Cause.TLS, f"The client certificate cannot be used ({detail})."
    if alert := _CERTIFICATE_ALERT.search(detail):
        return Cause.TLS, f"{host} wants a client certificate that it trusts ({alert[1]})."
    if "alert handshake failure" in detail:  # which is all that TLS 1.2 says of a missing certificate
        return (
            Cause.TLS,
            f"{host} refused the TLS handshake. It may want a client certificate, or other ciphers.",
        )
    cause, message = _by_code(code, detail, host, os_error, connected)
    if _UNKNOWN_AUTHORITY.search(detail):
        message += " CASEHOOK_CA_FILE adds an authority."
    return cause, message


def _by_code(code: int, detail: str, host: str, os_error: int, connected: bool) -> tuple[Cause, str]:
    match code:
        case pycurl.E_COULDNT_RESOLVE_HOST:
            return Cause.DNS, f"The DNS lookup for {host} failed. Check the host name."
        case pycurl.E_COULDNT_CONNECT if os_error == errno.ECONNREFUSED:
            return Cause.CONNECT, f"Connection refused by {host}. Check the port, and that the service is up."
        case pycurl.E_COULDNT_CONNECT:
            return Cause.CONNECT, f"Could not connect to {host}. Check the network and any firewall."
        case pycurl.E_OPERATION_TIMEDOUT:
            return (
                Cause.TIMEOUT,
                f"Timed out {'waiting for the answer of' if connected else 'connecting to'} {host}.",
            )
        case pycurl.E_PEER_FAILED_VERIFICATION:
            return Cause.TLS, f"The TLS certificate of {host} is not trusted ({detail})."
        case pycurl.E_SSL_CACERT_BADFILE:
            return Cause.TLS, f"The file of trusted certificates could not be read ({detail})."
        case pycurl.E_SSL_CONNECT_ERROR:
            return Cause.TLS, f"The TLS handshake with {host} failed. Check that it serves https ({detail})."
        case pycurl.E_GOT_NOTHING:
            return Cause.BROKEN, f"{host} closed the connection without answering."
        case pycurl.E_UNSUPPORTED_PROTOCOL | pycurl.E_FTP_WEIRD_SERVER_REPLY:  # which HTTP uses too
            return Cause.BROKEN, f"{host} answered with something other than HTTP."
        case _:
            return Cause.BROKEN, f"The connection to {host} broke ({detail})."
