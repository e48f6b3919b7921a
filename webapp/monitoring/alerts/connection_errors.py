"""Says why an alert's connection failed. Apprise reports every such failure as "a connection error"."""

import errno
import smtplib
import socket
import ssl


def explain(error: BaseException | None) -> str | None:
    """Names no host and quotes no server, since any part of a channel's URL may be a credential."""
    while error:
        if words := _of_mail(error) or _of_connection(error):
            return words
        error = error.__context__  # Requests and urllib3 each wrap the socket's error in their own
    return None


def _of_mail(error: BaseException) -> str | None:
    match error:
        case smtplib.SMTPAuthenticationError():
            return f"The mail server did not accept the user name and password ({error.smtp_code})."
        case smtplib.SMTPSenderRefused():
            return f"The mail server refused the sender ({error.smtp_code}). Check `from` and the user name."
        case smtplib.SMTPRecipientsRefused():
            return "The mail server refused the recipient. Check `to`, and whether it needs a user name."
        case smtplib.SMTPResponseException():
            return f"The mail server refused the message ({error.smtp_code})."
        case smtplib.SMTPNotSupportedError():
            return "The mail server does not offer the encryption or the sign-in that the URL asks for."
    return None


def _of_connection(error: BaseException) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            # What follows a comma is the host's name.
            reason = error.verify_message.partition(",")[0]
            return f"The service's TLS certificate is not trusted ({reason}). CASEHOOK_CA_FILE adds an authority."
        case ssl.SSLError():
            return "The TLS handshake with the service failed. Check that it uses TLS on that port."
        case socket.gaierror():
            return "The DNS lookup for the service failed. Check the host name."
        case ConnectionRefusedError():
            return "The service refused the connection. Check the port, and that it is up."
        case ConnectionError() | smtplib.SMTPServerDisconnected():
            return "The service closed the connection without answering. Check whether it needs TLS."
        case TimeoutError():
            return "The connection to the service timed out."
        case OSError(errno=errno.ENETUNREACH | errno.EHOSTUNREACH):
            return "Could not connect to the service. Check the network and any firewall."
    return None
