import pytest

from tests.rig.slurm import session_slurm, slurm  # noqa: F401
from tests.rig.sshd import sshd  # noqa: F401
from tests.site.fake_batch import FakeBatch
from tests.site.sites import Site


@pytest.fixture
def make_site(service, tmp_path):
    """Starts sites. Their pilots outlive them, so these are canceled after the test."""
    made = []

    def make(launcher="local", name="hpc", env=None, **config):
        made.append(Site(service, tmp_path, name, launcher, env, config))
        return made[-1].start()

    yield make
    for site in made:
        site.close()


@pytest.fixture
def fake(tmp_path):
    fake = FakeBatch(tmp_path / "fake")
    yield fake
    fake.close()
