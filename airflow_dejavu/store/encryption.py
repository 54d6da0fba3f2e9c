"""Encryption keys, and the column type whose values are encrypted with them."""

import base64
import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from airflow_dejavu.errors import StoreError

KEY_FILE_NAME = "dejavu.key"
NO_KEY = (
    "no encryption key is configured; set [dejavu] encryption_key on every worker and API server "
    "to the output of `openssl rand -base64 32`"
)
_WRONG_KEY = (
    "the store is encrypted with a key that this machine does not have; add that key to [dejavu] encryption_key{}. "
    "If it is lost, run `dejavu key rotate --discard-unreadable`"
)


@dataclass(frozen=True)
class KeySource:
    """Where the keys are. The first one encrypts, and all of them decrypt."""

    configured_keys: Sequence[str] = field(default=(), repr=False)
    key_file: Path | None = None  # one key per line
    may_create_file: bool = True

    @classmethod
    def for_url(cls, url: sa.URL) -> Self:
        """A SQLite store has its key file beside it. Any other store has no default key."""
        is_file = url.get_backend_name() == "sqlite"
        return cls(key_file=Path(url.database or "").with_name(KEY_FILE_NAME) if is_file else None)

    def read_keys(self) -> tuple[str, ...]:
        file_keys: list[str] = []
        if self.key_file:
            with suppress(OSError, UnicodeError):  # reported as a missing key
                file_keys = self.key_file.read_text(encoding="ascii").split()
        return (*self.configured_keys, *file_keys)

    def write_key_file(self, keys: Sequence[str], overwrite: bool) -> None:
        """Atomic, with mode 0600. Without `overwrite`, the file of a concurrent process is kept."""
        assert self.key_file
        self.key_file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self.key_file.parent, prefix=".key-") as temporary:
            temporary.write("".join(f"{key}\n" for key in keys))
            temporary.flush()
            os.fsync(temporary.fileno())
            if overwrite:
                os.link(temporary.name, staged := f"{temporary.name}.new")
                Path(staged).replace(self.key_file)
            else:
                with suppress(FileExistsError):
                    os.link(temporary.name, self.key_file)


def generate_key() -> str:
    return Fernet.generate_key().decode()


class Cipher:
    """Encrypts JSON values. While `problem` is set, it encrypts every value to None."""

    def __init__(self, source: KeySource, key_check: str | None) -> None:
        """`key_check` is a token of the store's current key, or None if the store has had no key yet."""
        self.source = source
        if key_check is None and source.key_file and source.may_create_file and not source.read_keys():
            with suppress(OSError):  # reported as a missing key
                source.write_key_file([generate_key()], overwrite=False)
        keys = source.read_keys()
        self._fernets = [Fernet(key) for key in keys if _is_valid_key(key)]
        self.problem = ""
        if len(self._fernets) < len(keys):
            origin = source.key_file if all(map(_is_valid_key, source.configured_keys)) else "[dejavu] encryption_key"
            self.problem = f"{origin} must contain keys of 32 bytes in base64, as `openssl rand -base64 32` prints"
        elif key_check is not None and self.decrypt(key_check) is None:
            self.problem = _WRONG_KEY.format(f", or restore {source.key_file}" if source.key_file else "")
        elif not keys:
            self.problem = NO_KEY

    def require_key(self) -> None:
        if self.problem:
            raise StoreError(self.problem)

    def encrypt(self, value: Any) -> str | None:
        if self.problem or value is None:
            return None
        return self._fernets[0].encrypt(json.dumps(value).encode()).decode()

    def decrypt(self, token: str) -> Any:
        """None if no key decrypts `token`."""
        try:
            return json.loads(MultiFernet(self._fernets).decrypt(token)) if self._fernets else None
        except InvalidToken, ValueError:
            return None


def _is_valid_key(key: str) -> bool:
    try:
        return len(base64.urlsafe_b64decode(key)) == 32
    except ValueError:
        return False


# A column type sees only the dialect, of which each engine has its own instance.
_CIPHERS: WeakKeyDictionary[sa.Dialect, Cipher] = WeakKeyDictionary()


def set_cipher(database: sa.Engine, cipher: Cipher) -> None:
    _CIPHERS[database.dialect] = cipher


def get_cipher(database: sa.Engine) -> Cipher:
    return _CIPHERS[database.dialect]


class EncryptedJSON(sa.TypeDecorator[Any]):
    """Stored as a JSON string that holds a Fernet token. Without the key, null is written and None is read."""

    impl = sa.JSON
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return _CIPHERS[dialect].encrypt(value)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        # A task of an older release that was running during the migration still writes its receipt as an object.
        return _CIPHERS[dialect].decrypt(value) if isinstance(value, str) else value
