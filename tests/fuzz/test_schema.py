"""Schemathesis, on every call in the OpenAPI schema: no 5xx, and each reply is as the schema says."""

import json

import pytest
import requests
import schemathesis
from hypothesis import Phase, given
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from pilotage.protocol.limits import MAX_TEXT_LENGTH
from pilotage_service.api.app import App
from tests.rig.furnished import furnish
from tests.rig.fuzzing import examples
from tests.rig.service import Service


def without_longest_text(part):
    """Schemathesis would spend half a minute on turning that length and a pattern into one strategy."""
    return {key: value for key, value in part.items() if (key, value) != ("maxLength", MAX_TEXT_LENGTH)}


DOCUMENT = json.loads(json.dumps(App(engine=None).openapi()), object_hook=without_longest_text)
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
OPERATIONS = sorted(
    (found.ok() for found in SCHEMA.get_all_operations()),
    key=lambda operation: (
        operation.method == "delete" or operation.path.endswith(("close", "cancel", "goodbye"))
    ),
)
CHECKS = [checks.not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
REAL = {"targets": "n[2-3]", "site": "hpc"}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory, postgres_if_any):
    db = postgres_if_any and postgres_if_any.new_database()
    with Service(tmp_path_factory.mktemp("schema") / "home", db) as service, requests.Session() as session:
        session.trust_env = False
        things = furnish(service)
        yield service, session, things
        things.agent.disconnect()


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_breaks_the_service(furnished, operation):
    service, session, things = furnished
    has_input = operation.body or operation.query or operation.path_parameters
    modes = list(GenerationMode) if has_input else [GenerationMode.POSITIVE]
    logged = len(service.log)

    @examples(6, phases=[Phase.generate])
    @given(st.one_of(*map(operation.as_strategy, modes)), st.integers(0, 3))
    def call(case, is_real):
        if is_real:
            case.path_parameters = things.parameters(operation.path)
            for part in (case.body, case.query):
                if isinstance(part, dict):
                    part.update({key: REAL[key] for key in REAL.keys() & part.keys()})
        if operation.path.endswith("/wait") and isinstance(case.body, dict):
            case.body["timeout"] = 0
        request = case.as_transport_kwargs(service.url, {"Authorization": f"Bearer {service.token}"})
        with session.request(**request, stream=True, allow_redirects=False, timeout=60) as response:
            if response.status_code != 200 or "content-length" in response.headers:  # else it may never end
                case.validate_response(response, checks=CHECKS)

    call()
    assert "Traceback" not in service.log[logged:]
