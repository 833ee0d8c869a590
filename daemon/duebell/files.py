"""Writing a file that is whole or not there at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

from duebell.errors import DuebellError
from duebell_storage.embedded.files import JOURNAL_FILE, TABLE_FILE, sync_folder


@contextmanager
def durable_file(path: Path) -> Iterator[BinaryIO]:
    """Private to its owner. It takes the place of any older one once it is on disk."""
    try:
        if path.exists() and not path.is_file():
            raise DuebellError(f"cannot write {path}: it is not a plain file")
        if path.name.startswith((TABLE_FILE, JOURNAL_FILE)) and path.with_name("lock").exists():
            raise DuebellError(f"cannot write {path}: it is part of a store")
        descriptor, draft = mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file)
            Path(draft).replace(path)
            sync_folder(path.parent)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise DuebellError(f"cannot write {path}: {error.strerror}") from None
