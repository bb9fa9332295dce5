"""One safetensors file of named arrays and JSON metadata: written atomically, and checked before it is believed.

The header's own metadata has five texts, which mean the same in every version:

    format    "knearest"
    version   the layout of this kind, counted from 1
    kind      what the file holds: "model" or "index"
    metadata  JSON, whatever the kind needs
    sha256    of the other four, and of each array's name, dtype, shape and bytes

Arrays are little-endian, in C order and not compressed, so a reader may map them. Nothing in the file is ever run.
"""

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

FORMAT = "knearest"
NEWEST = {"model": 1, "index": 1}  # the version of each kind that this release writes; it reads all up to these
MAPPED_BYTES = 2**26  # a larger file is mapped, not read
HASHED_BYTES = 2**26  # at a time, so that Ctrl-C is heard
DTYPES = {"BOOL": "?"} | {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}

FilePath = str | os.PathLike[str]


class ModelFileError(ValueError):
    """A file is not knearest's, is damaged, or comes from a newer release."""


class Contents(NamedTuple):
    """What a file holds. The checksum shows that it is as it was written; the reader still checks that it is sound."""

    kind: str
    version: int
    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]
    path: FilePath = ""
    unchecked_header: dict[str, str] | None = None  # only while the checksum of a mapped index is still to be checked

    @property
    def verified(self) -> bool:
        return self.unchecked_header is None

    def verify(self) -> None:
        if (header := self.unchecked_header) is not None and header.get("sha256") != _digest(header, self.arrays):
            raise damaged(self.path, "its checksum does not match")

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """The array `name`, which must have this dtype and shape. None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            want in (None, has) for want, has in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(f"the array {name!r} is {array.dtype} of shape {array.shape}")
        return np.require(array, requirements="W")  # a copy of a mapped array, which the file could change


def write(path: FilePath, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Replace `path` in one step, so that a failure leaves whatever was there."""
    # safetensors writes an array's buffer as it lies in memory, whatever its strides.
    plain = {name: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for name, array in arrays.items()}
    header = {"format": FORMAT, "version": str(NEWEST[kind]), "kind": kind}
    header["metadata"] = json.dumps(metadata, allow_nan=False)
    header["sha256"] = _digest(header, plain)

    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a folder or a device; give the name of a file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        save_file(plain, draft, header)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except SafetensorError as error:
        raise OSError(f"Could not write {path}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath) -> Contents:
    """The contents of a file that `write` made, or a `ModelFileError` that says why not."""
    with Path(path).open("rb") as raw:  # raises the usual errors for a missing file or a folder
        opens_like_safetensors = raw.read(10)[8:] == b'{"'
        large = raw.seek(0, os.SEEK_END) > MAPPED_BYTES
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            _check_header(path, header)
            arrays = _mapped(path) if large else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, AttributeError, KeyError) as error:  # the last three: a dtype that NumPy lacks
        raise (damaged(path, str(error)) if opens_like_safetensors else _foreign(path)) from None
    try:
        contents = Contents(
            header["kind"], int(header["version"]), json.loads(header["metadata"]), arrays, path, header
        )
    except (KeyError, ValueError, RecursionError):
        raise damaged(path, "its metadata is not JSON") from None
    if large and contents.kind == "index" and "rows" in arrays:
        return contents  # the first search reads every row anyway, and checks them then
    contents.verify()
    return contents._replace(unchecked_header=None)


def _mapped(path: FilePath) -> dict[str, np.ndarray]:
    """The arrays of a file whose layout safetensors has accepted, which offers no map of its own for NumPy."""
    whole = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int(whole[:8].view("<u8")[0])
    entries = json.loads(whole[8:start].tobytes())
    entries.pop("__metadata__")
    return {
        name: whole[start:][slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in entries.items()
    }


@contextmanager
def checking(path: FilePath) -> Iterator[None]:
    """Around the code that interprets a file's contents: whatever it finds unsound becomes a `ModelFileError`."""
    try:
        yield
    except ModelFileError:
        raise
    except KeyError as error:
        raise damaged(path, f"it lacks {error}") from None
    except (IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise damaged(path, str(error)) from None


def damaged(path: FilePath, cause: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged, cut short or altered ({cause}). Copy it again, or save it anew.")


def _foreign(path: FilePath) -> ModelFileError:
    return ModelFileError(
        f"{path} is not a knearest file, or is damaged. Give a file made by `save` or `knearest fit`."
    )


def _check_header(path: FilePath, header: dict[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise _foreign(path)
    kind, version = header.get("kind", ""), header.get("version", "")
    if not (version.isdecimal() and len(version) < 10 and int(version) >= 1):
        raise damaged(path, "it has no version")
    if int(version) > NEWEST.get(kind, 0):
        raise ModelFileError(
            f"{path} holds version {version} of the kind {kind!r}, which a newer knearest wrote. "
            "Upgrade knearest to open it."
        )


def _digest(header: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    layout = [[name, array.dtype.str, list(array.shape)] for name, array in sorted(arrays.items())]
    texts = [header.get(key) for key in ("format", "version", "kind", "metadata")]
    digest = hashlib.sha256(json.dumps([texts, layout]).encode())
    for name in sorted(arrays):
        content = arrays[name].reshape(-1).view(np.uint8)
        for start in range(0, len(content), HASHED_BYTES):
            digest.update(content[start : start + HASHED_BYTES].data)
    return digest.hexdigest()
