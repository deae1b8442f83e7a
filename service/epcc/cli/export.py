"""Export a bundle as a TorchServe model archive."""

import re
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a bundle's folder, or a pretrained one's name")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.mar")


def run(options: Namespace) -> None:
    if options.out.suffix != ".mar" or options.out.is_dir():
        raise ValueError(f"--out is {options.out}; TorchServe expects a file whose name ends in .mar.")
    # Not the archiver's main entry, which deletes whatever has the model's name in the temporary folder.
    from model_archiver import ModelArchiverConfig
    from model_archiver.model_packaging_utils import ModelExportUtils

    from epcc.data.files import replacing
    from epcc.models.bundle import PRETRAINED, load_bundle
    from epcc.models.folder import MANIFEST, WEIGHTS
    from epcc.service import torchserve

    pretrained = PRETRAINED / options.bundle
    folder = pretrained if pretrained.is_dir() and not options.bundle.exists() else options.bundle
    name, version = folder.resolve().name, load_bundle(folder).digest[:12]
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ValueError(f"The folder names the task, and TorchServe cannot route {name!r}. Use letters, digits and -.")
    manifest = ModelExportUtils.generate_manifest_json(ModelArchiverConfig(name, torchserve.__name__, version))
    with replacing(options.out) as draft:
        contents = draft.parent / "contents"
        (contents / torchserve.BUNDLE).mkdir(parents=True)
        for file in (MANIFEST, WEIGHTS):
            shutil.copyfile(folder / file, contents / torchserve.BUNDLE / file)
        ModelExportUtils.archive(str(draft.parent), draft.stem, str(contents), manifest)
    print(f"Exported {name}, version {version}, to {options.out}")
