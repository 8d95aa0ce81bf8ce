"""The HTTP API with no SDK in between, so that a fault in one cannot hide a fault in the other."""

import ssl

import httpx

from tests.rig.stream import Stream


def inventory(hosts, ranks, cores="0-3", **devices):
    """An R of equal nodes."""
    entry = {"rank": ranks, "children": {"core": cores, **devices}}
    return {"version": 1, "execution": {"R_lite": [entry], "nodelist": [hosts]}}


EMPTY_INVENTORY = {"version": 1, "execution": {"R_lite": [], "nodelist": []}}


def ok(response):
    """The body of a reply that must be a success."""
    assert response.is_success, f"{response.request.url}: {response.status_code} {response.text}"
    return response.json()


def refusal(response, status):
    """The `detail` of a reply that must be a problem document with this status."""
    assert response.status_code == status, f"{response.request.url}: {response.status_code} {response.text}"
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


class Api:
    """One token's view of a service. `ca` is the certificate to trust, as PEM text."""

    def __init__(self, url, token, ca=None):
        self.url, self.token, self.ca = url, token, ca
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca:
            trust.load_verify_locations(cadata=ca)
        elif url.startswith("https:"):
            trust.load_default_certs()
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            verify=trust,
            trust_env=False,
            timeout=60,
            limits=httpx.Limits(max_keepalive_connections=0),  # a kept connection would not survive a restart
        )

    def with_token(self, token):
        return Api(self.url, token, self.ca)

    def as_role(self, role, name):
        return self.with_token(ok(self.http.post("/v1/tokens", json={"name": name, "role": role}))["token"])

    def get(self, path, **params):
        return ok(self.http.get(path, params=params))

    def pages(self, path, **params):
        yield (page := self.get(path, **params))
        while page["next"] is not None:
            yield (page := self.get(path, **params, after=page["next"]))

    def load(self, document):
        return ok(self.http.put("/v1/inventory", json=document))

    def post(self, verb, targets, **body):
        """The response to a node verb."""
        return self.http.post(f"/v1/nodes/{verb}", json={"targets": targets, **body})

    def do(self, verb, targets, **body):
        """The reply to a node verb that must succeed."""
        return ok(self.post(verb, targets, **body))

    def nodes(self, targets=None):
        """The first page of nodes, by host name."""
        page = self.get("/v1/nodes", **({"targets": targets} if targets else {}))
        return {node["host"]: node for node in page["nodes"]}

    def stream(self, **options):
        return Stream(self.http, **options)

    def snapshot(self):
        with self.stream() as stream:
            return stream.next()

    def is_ready(self):
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def clear(self):
        """Remove every hold, exclusion, report of liveness and node."""
        while hosts := {row["host"] for rows in self._held() for row in rows}:
            targets = ",".join(hosts)
            self.do("undrain", targets, all=True)
            self.do("undrain", targets, all=True, windows=True)
            self.do("include", targets)
        if ranks := self.snapshot()["include"]:
            self.do("offline", ranks, busy=False)
        self.load(EMPTY_INVENTORY)

    def _held(self):
        page = self.get("/v1/holds")
        return page["holds"], page["windows"], page["exclusions"]
