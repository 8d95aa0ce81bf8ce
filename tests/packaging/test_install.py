"""Each way to install gives the whole product, which then runs with no checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.api import inventory

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "pilotage": ROOT / "clients/pilotage",
    "pilotage_service": ROOT / "service/pilotage_service",
    "pilotage_service/migrations": ROOT / "migrations",
}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(kind, folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder, cwd=ROOT)
    return next(folder.iterdir())


def repository(folder):
    """The URL of a repository that holds the working tree, uncommitted changes included."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    run("git", "init", folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=Test")
    return f"git+{folder.as_uri()}"


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_has_every_file_migrates_and_serves_the_dashboard(
    kind, tmp_path, make_service, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source = repository(tmp_path / "source") if kind == "git" else build(kind, tmp_path / "source")
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--no-compile", "--target", site, source)

    installed = {path for path in files(site) if path.parts[0] in FOLDERS}
    assert installed == {package / path for package, folder in FOLDERS.items() for path in files(folder)}
    assert any(path.match("migrations/versions/*.py") for path in installed)
    assert not any(path.is_symlink() for path in site.rglob("*"))

    service = make_service(start=False, db=None, env={"PYTHONPATH": str(site)})
    where = (
        "import pilotage, pilotage_service; print(pilotage.__file__, pilotage_service.__file__, sep='\\n')"
    )
    loaded = run(sys.executable, "-c", where, env=service.env).splitlines()
    assert [Path(path).parents[1] for path in loaded] == [site, site]

    service.start().load(inventory("node[0-3]", "0-3"))
    run(site / "bin/pilotage", "drain", "node2", "fan", env=service.env)
    assert service.nodes()["node2"]["state"] == "drained"

    page = service.with_token(None).http.get("/")
    assert page.text == (site / "pilotage_service/web/index.html").read_text()
    assert "<title>Pilotage</title>" in page.text
    for path in files(FOLDERS["pilotage_service"] / "web"):
        served = service.http.get(f"/web/{path}")
        assert served.content == (site / "pilotage_service/web" / path).read_bytes()
    assert run(site / "bin/pilotage", "dashboard", "--no-browser", env=service.env).startswith(service.url)
