"""The server's API key and request limits."""

from pydantic import Field, SecretStr, field_validator

from altrans.settings import Settings

_MIN_KEY_LENGTH = 16


class ServerConfig(Settings):
    key: SecretStr | None = None
    """Without a key, only loopback clients are accepted."""

    max_characters: int = Field(default=100_000, ge=1)
    """Maximum length of one text."""

    max_class_characters: int = Field(default=1_000_000, ge=1)
    """Maximum total length of the essays in a class report."""

    max_megabytes: float = Field(default=16, gt=0)
    """Maximum size of a request body."""

    max_queue: int = Field(default=64, ge=1)
    """Maximum number of requests waiting for the policy."""

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)

    @field_validator("key")
    @classmethod
    def _check_key_length(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and len(key) < _MIN_KEY_LENGTH:
            raise ValueError(
                f"must have at least {_MIN_KEY_LENGTH} characters, got {len(key)}; try `openssl rand -hex 16`"
            )
        return key
