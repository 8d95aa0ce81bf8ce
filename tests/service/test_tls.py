"""TLS. An address off loopback exists only inside a network namespace that the test makes."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rig.api import Api
from tests.rig.service import Service
from tests.rig.wait import until

ADDRESS = "192.0.2.1"
UNSHARE = "unshare --map-root-user --net --pid --fork --mount-proc --kill-child"


@pytest.fixture
def isolated(pytestconfig, tmp_path):
    """Runs a function of this file where ADDRESS is the machine's own, and nothing else can be reached."""
    setup = f"ip link set lo up && ip address add {ADDRESS}/32 dev lo"
    if subprocess.run(f"{UNSHARE} sh -c '{setup}'", shell=True, capture_output=True).returncode:
        pytest.skip("needs network namespaces")

    def run(check):
        code = f"import sys, {__name__} as checks; checks.{check.__name__}(sys.argv[1])"
        command = ["sh", "-c", f'{setup} && "$@"', "sh", sys.executable, "-c", code, tmp_path / "home"]
        subprocess.run([*UNSHARE.split(), *command], cwd=pytestconfig.rootpath, check=True)

    return run


def speaks_only_tls(home):
    url = f"https://{ADDRESS}:8460"
    with Service(home, args=["--listen", "0.0.0.0:8460", "--advertise", url]) as service:
        assert service.url == url
        assert service.cli("nodes").returncode == 0
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            Api(url, None).get("/healthz")
        with pytest.raises(httpx.TransportError):
            Api(f"http://{ADDRESS}:8460", None).get("/healthz")
        earlier_client = service.with_token(service.token)
        service.kill()
        service.start()
        assert earlier_client.snapshot()["type"] == "snapshot"


def leaves_tls_to_a_proxy(home):
    with Service(home, args=["--listen", f"{ADDRESS}:8460", "--behind-proxy"]) as service:
        assert Api(f"http://{ADDRESS}:8460", service.token).nodes() == {}


def is_trusted_in_a_bundle(home):
    args = ["--listen", f"{ADDRESS}:0"]
    with Service(f"{home}-1", args=args) as first, Service(f"{home}-2", args=args) as second:
        for service in (first, second):
            assert Api(service.url, service.token, first.ca + second.ca).nodes() == {}


def test_two_services_own_certificates_work_as_one_bundle(isolated):
    isolated(is_trusted_in_a_bundle)


def test_off_loopback_it_speaks_tls_with_a_certificate_that_outlasts_a_restart(isolated):
    isolated(speaks_only_tls)


def test_behind_a_proxy_it_speaks_plain_http(isolated):
    isolated(leaves_tls_to_a_proxy)


def test_a_given_certificate_is_used(make_service, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=given")
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
    )
    (tmp_path / "cert.pem").write_bytes(certificate)
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    args = ["--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"]
    service = make_service(db=None, args=args, start=False).start(ready=False)
    client = Api(f"https://127.0.0.1:{service.port}", service.token, certificate.decode())
    until(client.is_ready)
    assert client.nodes() == {}
