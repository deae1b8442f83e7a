"""Writing files and folders so that an interruption leaves the earlier ones whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it takes `target`'s place once the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft, earlier = Path(scratch) / f"draft{target.suffix}", Path(scratch) / "earlier"
        yield draft
        try:
            if draft.is_dir() and target.is_dir():
                target.rename(earlier)  # no portable call swaps two folders
            draft.replace(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
