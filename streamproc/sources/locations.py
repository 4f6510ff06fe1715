"""What a source's `uri` names, and how to show it."""

import logging
import os
import re
from pathlib import Path

from streamproc.errors import SourceError
from streamproc.names import natural_key
from streamproc.sources.addresses import shown_url
from streamproc.sources.addresses import url_scheme as url_scheme

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {
    *(".apng", ".avif", ".bmp", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg"),
    *(".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
    *(".264", ".265", ".3g2", ".asf", ".dav", ".dv", ".f4v", ".ivf", ".m2v", ".qt", ".vob"),
}

# What lies beside pictures, and is left out with no warning.
_NOT_MEDIA_SUFFIXES = {
    *(".aae", ".csv", ".db", ".html", ".ini", ".json", ".jsonl", ".log", ".md", ".onnx", ".pdf", ".py"),
    *(".srt", ".tflite", ".thm", ".txt", ".xml", ".xmp", ".yaml", ".yml", ".zip"),
}
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r"}

_LOGIN_OR_QUERY = re.compile(r"(?<=..):[^:@]*@|\?[\w.-]+=")  # the colon of a Windows drive is no login's


def camera_index(uri: int | str | Path) -> int | None:
    """The number of the camera, if `uri` is one."""
    return int(uri) if isinstance(uri, int | str) and re.fullmatch(r"-?[0-9]{1,9}", str(uri)) else None


def is_location(uri: int | str) -> bool:
    """Whether `uri` is anything but a path in the file system."""
    return uri in ("demo", "synthetic", "-") or camera_index(uri) is not None or url_scheme(uri) is not None


def is_mistyped_url(uri: int | str | Path) -> bool:
    """Whether `uri` would be taken for a path, but names no file and has a URL's login or query in it."""
    return not url_scheme(uri) and bool(_LOGIN_OR_QUERY.search(str(uri))) and not os.path.lexists(str(uri))


def redact(uri: int | str | Path) -> str:
    """`uri` as it may be shown. Of a URL, that is no login, path or query."""
    if url_scheme(uri):
        return shown_url(str(uri))
    return "***" if is_mistyped_url(uri) else str(uri)


def redact_within(text: str) -> str:
    """A message that may end with a URL as it was typed, spaces and all."""
    return re.sub(r"\b\w{2,9}://.*", lambda url: redact(url[0]), text)


def media_files(folder: str | Path, recursive: bool = False) -> list[Path]:
    """The images and videos in a folder, in natural order. A warning counts other files that might be."""
    files, known = files_in(Path(folder), recursive), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    if others := [file.name for file in files if file.suffix.lower() not in known | _NOT_MEDIA_SUFFIXES]:
        log.warning(
            "left out %d of the files in %s, such as %s: their suffix is not that of a known image or video",
            len(others),
            folder,
            others[0],
        )
    return [file for file in files if file.suffix.lower() in known]


def files_in(folder: Path, recursive: bool = False) -> list[Path]:
    """The files that are not hidden, in natural order.

    A folder's own files come before those of its subfolders. A link to a folder is not followed.
    """
    try:
        entries = sorted((each for each in folder.iterdir() if not is_hidden(each.name)), key=natural_key)
        files = [file for file in entries if file.is_file()]
        subfolders = [each for each in entries if recursive and each.is_dir() and not each.is_symlink()]
    except OSError as error:
        raise SourceError(f"cannot read the folder {folder}: {error.strerror}") from None
    return [*files, *(file for subfolder in subfolders for file in files_in(subfolder, True))]


def is_hidden(name: str) -> bool:
    """Whether the system made this file or folder for itself, or hides it."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES
