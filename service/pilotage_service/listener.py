"""The service's socket, its URL, and its TLS certificate."""

import datetime
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pilotage.protocol.access import write_private
from pilotage.protocol.text import quoted
from pilotage_service.settings import Settings

_CERTIFICATE_LIFE = datetime.timedelta(days=3650)


@dataclass
class Listener:
    socket: socket.socket
    url: str
    certificate: Path | None = None
    key: Path | None = None
    own_certificate: str | None = None  # PEM text that clients must be told to trust


def listen(settings: Settings) -> Listener:
    host, _, port = settings.listen.rpartition(":")
    host = host.strip("[]")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"--listen must be HOST:PORT, not {quoted(settings.listen)}")
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise ValueError("--tls-cert and --tls-key go together")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bound = socket.create_server((host, int(port)), family=family, backlog=4096)
    address = ipaddress.ip_address(bound.getsockname()[0])
    if address.is_unspecified:
        host = "::1" if address.version == 6 else "127.0.0.1"

    secure = settings.tls_cert or not (address.is_loopback or settings.behind_proxy)
    authority = f"[{host}]" if ":" in host else host
    url = settings.advertise or f"{'https' if secure else 'http'}://{authority}:{bound.getsockname()[1]}"
    listener = Listener(bound, url.rstrip("/"), settings.tls_cert, settings.tls_key)
    if secure and not settings.tls_cert:
        listener.certificate, listener.key = settings.home / "certificate.pem", settings.home / "key.pem"
        names = {urlsplit(url).hostname or host, host, "localhost", "127.0.0.1"}
        names.update(settings.tls_names.replace(",", " ").split())
        _ensure_certificate(listener.certificate, listener.key, names)
        listener.own_certificate = listener.certificate.read_text()
    return listener


def _ensure_certificate(path: Path, key_path: Path, names: set[str]) -> None:
    """Keep the certificate that clients already trust, unless it lacks one of these names."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def general_name(name: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name)

    now = datetime.datetime.now(datetime.UTC)
    wanted = set(map(general_name, names))
    if path.exists() and key_path.exists():
        old = x509.load_pem_x509_certificate(path.read_bytes())
        covered = set(old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        if wanted <= covered and now < old.not_valid_after_utc:
            return
        wanted |= covered

    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Pilotage")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + _CERTIFICATE_LIFE)
        .add_extension(x509.SubjectAlternativeName(wanted), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        # Without this, OpenSSL finds only one of two such certificates in a bundle.
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    write_private(
        key_path, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    path.write_bytes(certificate.public_bytes(pem))
