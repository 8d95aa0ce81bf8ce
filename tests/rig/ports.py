"""Loopback ports that stay free while their server restarts."""

import random
import socket

_claims = []


def reserve_port():
    """A port below the range that outgoing connections draw from.

    This process keeps the UDP port of the same number, which tells parallel test runs that it is taken.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(20000, 32000))
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            socket.create_server(address).close()
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return address[1]
