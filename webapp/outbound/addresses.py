"""Which addresses Casehook may connect to. Nothing here touches the network."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_ALWAYS_REFUSED = {
    kind: tuple(map(ip_network, networks))
    for kind, networks in {
        # Of AWS, Google, Alibaba, Oracle and Azure, where they are not link-local.
        "a cloud metadata address": (
            "fd00:ec2::/32",
            "fd20:ce::254",
            "100.100.100.200",
            "192.0.0.192",
            "168.63.129.16",
        ),
        "a link-local address": ("169.254.0.0/16", "fe80::/10"),
        "a multicast address": ("224.0.0.0/4", "255.255.255.255", "ff00::/8"),
        "an unspecified address": ("0.0.0.0/8", "::"),
    }.items()
}
# Mapped, translated, compatible and NAT64 addresses all end in the IPv4 address that they lead to.
_ENDS_IN_IPV4 = tuple(
    map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96", "64:ff9b:1::/48"))
)


def unwrap(address: Address) -> Address:
    """The IPv4 address inside an IPv6 one, if there is one."""
    if isinstance(address, IPv4Address) or int(address) <= 1:
        return address
    if any(address in network for network in _ENDS_IN_IPV4):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or (address.teredo[1] if address.teredo else address)


def is_public(address: Address) -> bool:
    inner = unwrap(address)
    site_local = isinstance(inner, IPv6Address) and inner.is_site_local
    return inner.is_global and not inner.is_multicast and not site_local


def refusal(address: Address, blocked: Sequence[Network] = (), *, public_only: bool = False) -> str | None:
    """Why this address must not be connected to, or None if it may be."""
    inner = unwrap(address)
    for kind, networks in _ALWAYS_REFUSED.items():
        if any(inner in network for network in networks):
            return f"{inner} is {kind}"
    for network in blocked:
        if inner in network or address in network:
            return f"{inner} is in the blocked network {network}"
    if public_only and not is_public(inner):
        return f"{inner} is not a public address"
    return None
