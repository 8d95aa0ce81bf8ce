"""A workload's page and its report, in a browser."""

from playwright.sync_api import expect

from tests.rig.workloads import submit, unit

MARKUP = "</script><img src=x onerror=alert(1)><!-- $style é"


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_failure_is_read_and_retried_and_the_rest_canceled(page, visit, cluster, gate, tmp_path):
    fixed = tmp_path / "fixed"
    flaky = unit("a/b#?", f"test -e {fixed} || {{ echo '{MARKUP}' >&2; exit 3; }}")
    workload = submit(cluster, flaky, unit("slow", gate.command), unit("last", after=["slow"]), name=MARKUP)
    workload.wait("slow", state="running")
    workload.wait(flaky["name"])
    visit(cluster)
    page.get_by_label("Find hosts").fill(workload.unit("slow")["host"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="slow").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(region(page, "Why units wait")).to_contain_text("waits for slow")
    expect(region(page, "Timeline").locator("rect.running > title")).to_contain_text("slow: running")

    region(page, "Failed units").get_by_text("exit code 3").click()
    expect(page.locator("pre")).to_have_text(MARKUP)
    fixed.touch()
    page.get_by_role("button", name="Retry this unit").click()
    expect(region(page, "Progress")).to_contain_text("1 done")
    expect(region(page, "Failed units")).to_have_count(0)

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel the units").click()
    expect(region(page, "Progress")).to_contain_text("2 canceled")
    expect(region(page, "Timeline").locator("rect > title")).to_have_count(3)
    gate.open()
    page.get_by_role("button", name="Retry 2 units").click()
    expect(region(page, "Progress")).to_contain_text("3 done")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save report").click()
    assert '"done":3' in download.value.path().read_text()


def test_a_viewer_sees_counts_but_no_units(page, visit, cluster):
    workload = submit(cluster, unit("private"), name="theirs")
    workload.wait()
    visit(cluster.as_role("viewer", "dashboard-viewer"), "workloads")
    page.get_by_role("link", name="theirs").click()
    expect(region(page, "Progress")).to_contain_text("1 done")
    expect(page.locator("main")).to_contain_text("Only its owner")
    expect(page.locator("main button")).to_have_count(0)
    page.goto(f"{cluster.url}/#/workloads/999999")
    expect(page.get_by_role("alert")).to_have_text("there is no workload 999999")


def test_a_report_is_one_file_that_needs_nothing_else(page, cluster, tmp_path):
    units = unit("ok", ["true"], array="1-2001"), unit("bad", f"echo '{MARKUP}'; exit 1")
    workload = submit(cluster, *units, unit("after", after=["bad"]), name=MARKUP)
    workload.wait()
    written = cluster.cli("report", workload.id, cwd=tmp_path)
    assert written.stdout == f"Wrote workload-{workload.id}.html\n"
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / f"workload-{workload.id}.html").as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(region(page, "Timeline").get_by_role("img")).to_have_accessible_name("2,002 attempts on 2 nodes")
    assert region(page, "Timeline").locator("path.heat[d^=M]").count()
    expect(region(page, "Utilisation").get_by_role("img")).to_be_visible()
    expect(region(page, "Slowest units").locator("tbody tr")).to_have_count(10)
    expect(region(page, "Failed units").locator("pre")).to_have_text(MARKUP)
    expect(region(page, "Units that are not done")).to_contain_text("its dependency bad failed")
    assert requests == [page.url]
