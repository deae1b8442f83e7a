"""Where bundles are kept: a folder, or an object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from epcc.models.bundle import PRETRAINED, Bundle, load_bundle
from epcc.models.folder import MANIFEST, WEIGHTS, BundleError
from epcc.models.toml_file import parse_toml
from epcc.service.routes import Route

ROUTES = "routes.toml"
_MAX_FILE_BYTES = 256 << 20


class Shelf:
    def __init__(self, root: Path | str | None = None) -> None:
        """`root` holds a folder for each bundle; by default, the pretrained."""
        self._root = str(root or PRETRAINED)
        self.on_request = () if root else ("any-table",)  # its eight planners would double every start-up

    def routes(self) -> dict[str, Route]:
        """Each bundle under its folder's name, and then whatever `routes.toml` says."""
        with _opened(self._root) as store:
            listing = store.list_with_delimiter()
            files = {item["path"] for item in listing["objects"]}
            if MANIFEST in files:
                raise BundleError(f"{shown(self._root)} is itself a bundle. Give the folder that holds it.")
            names = sorted(name for name in listing["common_prefixes"] if not name.startswith("."))
            routes = {name: Route(bundle=name) for name in names if self._files(name)}
            if ROUTES in files:
                routes |= _read_routes(bytes(store.get(ROUTES).bytes()))
        if not routes:
            raise BundleError(f"{shown(self._root)} holds no bundle: expected folders that each have a {MANIFEST}.")
        return routes

    def locate(self, location: str) -> str:
        return location if "://" in location or Path(location).is_absolute() else f"{self._root.rstrip('/')}/{location}"

    def stamp(self, location: str) -> str:
        """Changes whenever the bundle does."""
        return repr(sorted(self._files(location).items()))

    def load(self, location: str) -> Bundle:
        place = self.locate(location)
        if "://" not in place:
            return load_bundle(Path(place))
        with _opened(place) as store, tempfile.TemporaryDirectory() as copy:
            for name, (size, _) in self._files(location).items():
                if size > _MAX_FILE_BYTES:
                    raise BundleError(f"{shown(place)}: {name} has {size} bytes; the limit is {_MAX_FILE_BYTES}.")
                (Path(copy) / name).write_bytes(store.get(name).bytes())
            try:
                return load_bundle(Path(copy))
            except BundleError as error:
                raise BundleError(str(error).replace(copy, shown(place))) from None

    def _files(self, location: str) -> dict[str, tuple[int, str]]:
        with _opened(self.locate(location)) as store:
            found = store.list_with_delimiter()["objects"]
        return {
            item["path"]: (item["size"], f"{item['e_tag']} {item['last_modified']}")
            for item in found
            if item["path"] in (MANIFEST, WEIGHTS)
        }


def shown(location: str) -> str:
    """Without the parts of a URL that may hold a secret."""
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if "://" in location else location


@contextmanager
def _opened(location: str) -> Iterator[ObjectStore]:
    if "://" not in location and not Path(location).is_dir():
        raise BundleError(f"There is no folder {location}.")
    try:
        retries: obstore.store.RetryConfig = {"max_retries": 1, "retry_timeout": timedelta(seconds=10)}
        yield from_url(location, retry_config=retries) if "://" in location else LocalStore(location)
    except BundleError:
        raise
    except (BaseError, OSError, ValueError) as error:
        # The library's own message may quote a signed URL.
        raise BundleError(
            f"Cannot read {shown(location)}: {type(error).__name__}. Check the address and credentials."
        ) from None


def _read_routes(text: bytes) -> dict[str, Route]:
    try:
        return parse_toml(text, dict[str, Route], ROUTES)
    except ValueError as error:
        raise BundleError(str(error)) from None
