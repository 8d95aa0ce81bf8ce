"""Fixtures that start real stores and services. tests/rig/ holds their machinery."""

import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.rig")

from tests.rig.postgres import PrivatePostgres, find_postgres  # noqa: E402
from tests.rig.scripted import ScriptedAgent  # noqa: E402
from tests.rig.service import Service  # noqa: E402
from tests.rig.workloads import Gate, Workload  # noqa: E402

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

SERVICES = pytest.StashKey[list]()


def pytest_configure(config):
    config.stash[SERVICES] = []
    if os.environ.get("PILOTAGE_TEST_REQUIRE_POSTGRES") == "1" and not find_postgres():
        raise pytest.UsageError("Postgres is required: install its server, or set PILOTAGE_TEST_DB")


def pytest_report_header():
    server = find_postgres()
    if not server:
        return "store: SQLite only, since Postgres is not installed and PILOTAGE_TEST_DB is not set"
    return f"store: {'a private Postgres' if isinstance(server, PrivatePostgres) else 'PILOTAGE_TEST_DB'}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for service in item.config.stash[SERVICES]:
            if service.process:
                report.sections.append((f"log of the service at {service.url}", service.log[-10_000:]))
    return report


@pytest.fixture(scope="session", autouse=True)
def outer_settings(tmp_path_factory):
    """The PILOTAGE_* variables of whoever runs the tests, taken out so that no test reaches their service."""
    outer = {name: value for name, value in os.environ.items() if name.startswith("PILOTAGE_")}
    with pytest.MonkeyPatch.context() as patch:
        for name in outer:
            if not name.startswith("PILOTAGE_TEST_"):
                patch.delenv(name)
        patch.setenv("PILOTAGE_HOME", str(tmp_path_factory.mktemp("no-service")))
        yield outer


@pytest.fixture(scope="session")
def postgres_if_any():
    if server := find_postgres():
        with server:
            yield server
    else:
        yield None


@pytest.fixture(scope="session")
def postgres(postgres_if_any):
    """A server that all tests share, so none may stop it."""
    return postgres_if_any or pytest.skip("needs Postgres")


@pytest.fixture(params=["postgres", "sqlite"])
def database_url(request, tmp_path):
    """An empty database, on each store in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'pilotage.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def make_service(request, tmp_path, postgres_if_any):
    """Makes services that end with the test. Takes Service's arguments; `db=None` is the embedded store."""
    services, made = request.config.stash[SERVICES], []
    homes = (tmp_path / f"home-{n}" for n in itertools.count())

    def make(start=True, **options):
        if "db" not in options and postgres_if_any:
            options["db"] = postgres_if_any.new_database()
        service = Service(**{"home": next(homes), **options})
        made.append(service)
        services.append(service)
        return service.start() if start else service

    yield make
    for service in made:
        services.remove(service)
        service.close()


@pytest.fixture
def service(make_service):
    """A running service of this test's own, on Postgres if there is one."""
    return make_service()


@pytest.fixture(scope="session")
def session_service(tmp_path_factory, postgres_if_any):
    db = postgres_if_any and postgres_if_any.new_database()
    with Service(tmp_path_factory.mktemp("shared") / "home", db) as service:
        yield service


@pytest.fixture
def shared_service(request, session_service):
    """A running service with no nodes, holds or extra tokens. Its seq and history go on. Do not stop it."""
    session_service.clear()
    for token in session_service.get("/v1/tokens")["tokens"]:
        if token["name"] != "admin":
            session_service.http.delete(f"/v1/tokens/{token['name']}").raise_for_status()
    request.config.stash[SERVICES].append(session_service)
    yield session_service
    request.config.stash[SERVICES].remove(session_service)


@pytest.fixture(scope="session")
def session_cluster(tmp_path_factory, postgres_if_any):
    db = postgres_if_any and postgres_if_any.new_database()
    with Service(tmp_path_factory.mktemp("cluster") / "home", db) as service:
        service.start_agents("a", "b", cores=4, args=["--memory", "1G"])
        yield service


@pytest.fixture
def cluster(request, session_cluster):
    """A service whose nodes `a` and `b` are up and idle, each with 4 cores and 1 GiB. Do not stop it."""
    request.config.stash[SERVICES].append(session_cluster)
    yield session_cluster
    request.config.stash[SERVICES].remove(session_cluster)
    for info in session_cluster.get("/v1/workloads", state="active")["workloads"]:
        workload = Workload(session_cluster, info["id"])
        workload.do("cancel")
        workload.wait()
    session_cluster.do("undrain", "a,b", all=True)
    session_cluster.do("include", "a,b")


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.open()


@pytest.fixture
def scripted_agent():
    """Makes scripted agents that are disconnected after the test. Takes ScriptedAgent's arguments."""
    made = []

    def make(*args, **hello):
        made.append(ScriptedAgent(*args, **hello))
        return made[-1]

    yield make
    for agent in made:
        agent.disconnect()
