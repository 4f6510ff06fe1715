"""Examples for the demo source, so that teaching can be shown with no camera."""

from contextlib import closing
from itertools import islice

from streamproc.disk import make_private_folder, writing
from streamproc.images import encoded
from streamproc.kernels import to_rgb
from streamproc.sources import SourceOptions
from streamproc.teaching.folder import Folder, as_path
from streamproc.teaching.reading import captures
from streamproc.teaching.saving import save

_CLASSES = "cat", "coffee"  # its first two photos. The third is left untaught, to show unknown
_FRAMES, _STEP = 90, 22  # of each photo, and between its examples


def write_demo_examples(folder: Folder) -> bool:
    """Put five pictures of each class in `folder`, unless it holds anything. Return whether it did."""
    root = as_path(folder)
    with writing(root):
        if root.exists() and any(root.iterdir()):
            return False
        with closing(captures(SourceOptions("demo", fps=1e6))) as frames:
            for number, capture in enumerate(islice(frames, _FRAMES * len(_CLASSES))):
                photo, step = divmod(number, _FRAMES)
                if step % _STEP == 0:
                    make_private_folder(subfolder := root / _CLASSES[photo])
                    save(subfolder / f"{step // _STEP + 1}.jpg", encoded(to_rgb(capture.frame), ".jpg"))
    return True
