import pytest

from tests.rig.furnished import furnish
from tests.rig.service import Service


@pytest.fixture(scope="package")
def furnished(tmp_path_factory, postgres_if_any):
    """A service with one of everything, in `things`."""
    db = postgres_if_any and postgres_if_any.new_database()
    with Service(tmp_path_factory.mktemp("access") / "home", db) as service:
        service.things = furnish(service)
        yield service
        service.things.agent.disconnect()
        assert "Traceback" not in service.log
