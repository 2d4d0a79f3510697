"""Joins rendered files into one stream, or writes them back in place."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from podgraft.kube.errors import InputError, PodgraftError
from podgraft.manifests.documents import split
from podgraft.manifests.files import STDIN, ManifestFile
from podgraft.render.stream import RenderedFile


def as_stream(files: Sequence[RenderedFile]) -> Iterator[bytes]:
    """The files as one UTF-8 stream. A single file with nothing to change is passed on byte for byte."""
    if len(files) == 1:
        file = files[0].file
        if file.encoding == "utf-8" or not files[0].edits:
            yield file.encode(files[0].text())
        else:
            yield files[0].text().encode()
        return
    filled = [rendered for rendered in files if rendered.file.text.strip()]
    is_json = [next(split(rendered.file)).is_json for rendered in filled]
    all_json = all(is_json)
    for index, rendered in enumerate(filled):
        text = rendered.text()
        parts = [text]
        if is_json[index] and not all_json:
            parts = [document.text for document in split(ManifestFile("", text))]
        newline = "\r\n" if text.endswith("\r\n") else "\n"
        for part in parts:
            # A stream that opens with a brace would be taken for JSON throughout.
            needs_separator = (index or part.lstrip().startswith("{")) and not all_json
            if needs_separator and not part.startswith(("---\n", "---\r", "--- ")):
                yield f"---{newline}".encode()
            yield part.encode()
            if not part.endswith("\n"):
                yield newline.encode()


def check_writable(files: Sequence[ManifestFile]) -> None:
    for file in files:
        if file.name == STDIN or not os.path.isfile(file.name):
            raise InputError(f"--in-place needs regular files, and {file.name} is not one")


def write_in_place(files: Sequence[RenderedFile]) -> None:
    """Replace every changed file, or none. A reader sees the old content or the new, never a part."""
    changed = [rendered for rendered in files if rendered.edits]
    # Through a symbolic link, the file that it points to is replaced.
    paths = [os.path.realpath(rendered.file.name) for rendered in changed]
    staged: list[str] = []
    replaced = 0
    name = ""
    try:
        for rendered, path in zip(changed, paths, strict=True):
            name = rendered.file.name
            staged.append(_stage(path, rendered.file.encode(rendered.text())))
        for rendered, path in zip(changed, paths, strict=True):
            name = rendered.file.name
            with open(path, "rb") as stream:
                if stream.read() != rendered.file.encode(rendered.file.text):
                    raise PodgraftError(f"{name}: changed by another program meanwhile; no file was written")
        for rendered, path, temporary in zip(changed, paths, staged, strict=True):
            name = rendered.file.name
            os.replace(temporary, path)
            replaced += 1
    except BaseException as error:
        for temporary in staged[replaced:]:
            with suppress(OSError):
                os.unlink(temporary)
        stuck = [
            r.file.name
            for r, path in zip(changed[:replaced], paths, strict=False)
            if not _restore(r.file, path)
        ]
        if not isinstance(error, OSError):
            raise
        outcome = f"only these files were changed: {', '.join(stuck)}" if stuck else "no file was changed"
        raise InputError(f"{name}: cannot write the file: {error.strerror}; {outcome}") from error


def _restore(file: ManifestFile, path: str) -> bool:
    try:
        os.replace(_stage(path, file.encode(file.text)), path)
    except OSError:
        return False
    return True


def _stage(path: str, content: bytes) -> str:
    """Write a file beside `path`, with its mode and, where that is allowed, its owner."""
    import tempfile

    original = os.stat(path)
    descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".podgraft-")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, original.st_uid, original.st_gid)
        os.chmod(temporary, stat.S_IMODE(original.st_mode))
    except BaseException:
        os.unlink(temporary)
        raise
    return temporary
