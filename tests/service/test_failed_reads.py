"""A read that goes to the store, and loses its connection."""

from concurrent.futures import ThreadPoolExecutor

from tests.rig.api import refusal
from tests.rig.proxy import Proxy
from tests.rig.wait import until


def test_it_gets_503_so_that_clients_try_again(make_service, postgres):
    with Proxy(postgres.new_database()) as proxy, ThreadPoolExecutor() as threads:
        service = make_service(db=proxy.url, env={"PGSSLMODE": "disable"})
        proxy.hold(b"a-sought-name")
        read = threads.submit(service.http.get, "/v1/workloads", params={"name": "a-sought-name"})
        until(proxy.holding.is_set, "the query to reach the proxy")
        proxy.cut()
        assert "store" in refusal(read.result(), 503)
    assert "Traceback" not in service.log
