"""The service's settings. Each can be given as the environment variable `PILOTAGE_<NAME>`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from pilotage.classad import compiled
from pilotage.protocol.access import default_home
from pilotage.protocol.workload import Seconds

Expression = Annotated[str, AfterValidator(lambda text: compiled(text).text)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PILOTAGE_", env_ignore_empty=True)

    home: Path = Field(default_factory=default_home)
    db: SecretStr | None = None
    listen: str = "127.0.0.1:8460"
    advertise: Annotated[str, Field(pattern=r"^https?://[^/\s]+")] | None = None
    inventory: Path | None = None
    admin_token: SecretStr | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_names: str = ""
    behind_proxy: bool = False
    blobs: str | None = None
    lost_after: Seconds = 300
    scheduler: bool = True
    pre_job_rank: Expression | None = None
    post_job_rank: Expression | None = None
    forget_after: Seconds | None = None
    event_window: int = Field(100_000, ge=1)
    history_window: int = Field(1_000_000, ge=1)

    @property
    def database_url(self) -> str:
        return self.db.get_secret_value() if self.db else f"sqlite:///{self.home.absolute() / 'pilotage.db'}"

    @property
    def blobs_url(self) -> str:
        return self.blobs or str(self.home.absolute() / "blobs")
