"""The map, the node verbs, pilots and logging in, in a browser."""

import time

import pytest
from playwright.sync_api import expect

from pilotage.protocol import hostlist
from tests.rig.api import inventory, ok
from tests.rig.scripted import ScriptedSite
from tests.rig.wait import until

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def racks(shared_service):
    shared_service.load(inventory("r[1-2]n[01-16]", "0-31"))
    shared_service.do("online", "0-31")
    return shared_service


def count(page, state):
    return page.get_by_role("button", name=state).filter(has=page.locator("strong")).locator("strong")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def picture(page):
    return page.get_by_role("application").evaluate("canvas => canvas.toDataURL()")


def hosts_in(api, state):
    return hostlist.compress(host for host, node in api.nodes().items() if node["state"] == state)


def test_the_link_logs_in_once_and_a_token_serves_too(page, racks):
    link = racks.cli("dashboard", "--no-browser").stdout.strip()
    page.goto(link)
    expect(count(page, "up")).to_have_text("32")
    assert "login" not in page.url
    assert racks.token not in page.evaluate("JSON.stringify(localStorage)")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("used already")

    page.get_by_label("Token").fill(racks.as_role("viewer", "onlooker").token)
    page.keyboard.press("Enter")
    expect(count(page, "up")).to_have_text("32")
    page.get_by_role("application").press("Enter")
    expect(region(page, "r1n01")).to_contain_text("4 cores")
    expect(page.get_by_role("button", name="Drain", exact=True)).to_have_count(0)
    racks.http.delete("/v1/tokens/onlooker").raise_for_status()
    expect(page.get_by_role("alert")).to_contain_text("session has ended")


def test_a_rack_goes_out_for_repair_and_comes_back(page, visit, racks):
    visit(racks)
    whole = picture(page)
    page.get_by_label("Find hosts").press_sequentially("r2n[01-")
    expect(region(page, "Nodes")).to_contain_text("a bracket has no partner")
    page.get_by_label("Find hosts").fill("r2n[01-16], R1N09")
    page.get_by_role("button", name="Select 17 nodes").click()
    page.get_by_label("Find hosts").clear()
    for verb, state in (("Drain", "drained"), ("Exclude", "excluded")):
        page.get_by_role("button", name=verb, exact=True).click()
        page.get_by_label("Reason").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(count(page, state)).to_have_text("17")
        assert hosts_in(racks, state) == "r1n09,r2n[01-16]"
        expect(region(page, "Out of service")).to_contain_text(f"admin: {MARKUP}")
    page.keyboard.press("Escape")
    assert picture(page) != whole

    racks.do("drain", "r2n01", holder="health")
    region(page, "Out of service").get_by_role("button", name="r1n09").click()
    page.get_by_role("application").click(position={"x": 5, "y": 25}, modifiers=["Shift"])
    expect(page.get_by_role("heading", name="nodes selected")).to_be_visible()
    page.get_by_role("button", name="excluded").click()
    page.get_by_role("button", name="Select 17 nodes").click()
    page.get_by_role("button", name="excluded").click()
    for verb, said in (("Include", "Included 17 nodes."), ("Undrain", "Others still hold 1 node.")):
        page.get_by_role("button", name=verb, exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("#toast")).to_contain_text(said)
    racks.do("undrain", "r2n01", all=True)
    page.get_by_label("Clear the selection").click()
    until(lambda: picture(page) == whole, "the map as it was")


def test_the_keyboard_reaches_a_node_and_its_holds_windows_and_history(page, visit, racks):
    racks.do("drain", "r1n10", reason="fan", holder="health")
    racks.do("drain", "r1n10", reason="firmware", at=time.time() + 3600)
    visit(racks)
    for key in ("/", "Tab", "ArrowRight", "ArrowDown", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#map-readout")).to_have_text("r1n10: drained, rank 9")
    expect(region(page, "r1n10").get_by_role("heading", level=3)).to_have_text(
        ["Holds", "Maintenance windows", "History"]
    )
    expect(region(page, "r1n10")).to_contain_text("drain: fan")
    expect(region(page, "r1n10")).to_contain_text("firmwareadmin, from")
    for key in ("Shift+ArrowRight", "Tab", "Tab", "Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(count(page, "drained")).to_have_text("2")
    assert hosts_in(racks, "drained") == "r1n[10-11]"


def test_dragging_selects_and_a_refusal_stays_in_the_dialog(page, visit, racks):
    visit(racks)
    box = page.get_by_role("application").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 25)
    page.mouse.down()
    page.mouse.move(box["x"] + 55, box["y"] + 75)
    page.mouse.up()
    expect(region(page, "4 nodes selected")).to_contain_text("r1n[01-02,09-10]")
    page.get_by_role("button", name="Drain", exact=True).click()
    page.get_by_label("Reason").fill("a\x07b")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("control character")
    assert hosts_in(racks, "drained") == ""


def test_each_state_has_its_own_shape_in_both_themes(page, visit, racks):
    shapes = """async () => {
      const { drawMark, MARK_NAMES } = await import("./web/map-marks.js");
      return MARK_NAMES.map((name) => {
        const green = drawMark(name, 27).getContext("2d").getImageData(3, 3, 18, 18).data.filter((_, at) => at % 4 === 1);
        return { shade: green[9], shape: [...green].map((value) => value === green[9]).join() };
      });
    }"""  # noqa: E501
    visit(racks)
    light = picture(page)
    for toggle in ("Dark", "Light"):
        page.get_by_role("button", name=toggle).click()
        assert (picture(page) == light) == (toggle == "Light")
        idle, working, *others = page.evaluate(shapes)
        assert abs(idle["shade"] - working["shade"]) > 60  # these two differ in brightness
        assert len({mark["shape"] for mark in (working, *others)}) == 5


def test_hostlists_are_read_and_written_as_the_service_does(page, visit, racks):
    lists = [
        "r[1-2]n[08-11].lan,x",
        "n[9-10,007],n8,7,8",
        "a1b,a2b,a,a03b",
        "n[99999999999999998-99999999999999999]",
    ]
    visit(racks)
    for text in lists:
        hosts, folded = page.evaluate(
            """async (text) => {
              const { expand, fold, patterns } = await import("./web/hostlist.js");
              const hosts = patterns(text).flatMap(expand);
              return [hosts, fold(hosts)];
            }""",
            text,
        )
        assert hosts == hostlist.expand(text)
        assert sorted(hostlist.expand(folded)) == sorted(hosts)


def test_a_large_cluster_a_pilot_and_a_restart(page, visit, service, scripted_agent):
    visit(service)
    expect(region(page, "Nodes").get_by_text("no nodes yet")).to_be_visible()
    service.load(inventory("node[00000-16383]", "0-16383"))
    expect(count(page, "offline")).to_have_text("16,384")
    page.get_by_role("application").press("End")
    expect(page.locator("#map-readout")).to_contain_text("node16383: offline")

    service.kill()
    expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    service.start().do("drain", "node[00100-00199]")
    expect(count(page, "drained")).to_have_text("100")
    expect(page.locator("#outage")).to_be_hidden()

    page.get_by_role("link", name="Pilots").click()
    site, shape = (
        ScriptedSite(service, "campus"),
        {"site": "campus", "nodes": 1, "cores": 2, "walltime": 7200},
    )
    broken, working = (ok(service.http.post("/v1/pilots", json=shape))["id"] for _ in range(2))
    site.launch(broken)
    site.report(broken, "gone", reason=MARKUP)
    scripted_agent(site.launch(working), "cn1").connect()
    expect(page.get_by_role("row").filter(has_text="failed")).to_contain_text(MARKUP)
    expect(page.get_by_role("row").filter(has_text="active")).to_contain_text("left of 2 h")


def test_the_browser_gets_its_link_in_a_private_file(page, racks):
    link, opened = racks.cli("dashboard", env={"BROWSER": "echo %s"}).stdout.splitlines()
    assert link.startswith(f"{racks.url}/#login=")
    assert opened == (racks.home / "dashboard.html").as_uri()
    assert (racks.home / "dashboard.html").stat().st_mode & 0o077 == 0
    page.goto(opened)
    expect(count(page, "up")).to_have_text("32")


def test_the_api_docs_need_no_token_and_nothing_from_elsewhere(page, racks):
    page.goto(f"{racks.url}/docs")
    drain = page.get_by_role("heading", name="POST /v1/nodes/drain").locator("..")
    drain.get_by_text("Body").click()
    expect(drain).to_contain_text("An idset of ranks, or a hostlist.")
