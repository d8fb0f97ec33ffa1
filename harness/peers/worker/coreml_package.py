"""An .mlpackage that Assay exported, as coremltools reads it. Importing this takes a second or two."""

import logging
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

# Off a Mac, importing it warns of each part of Core ML that is missing.
logging.getLogger("coremltools").setLevel(logging.ERROR)

import coremltools as ct  # noqa: E402
import numpy as np  # noqa: E402
from coremltools.converters.mil.frontend.milproto import load as milproto  # noqa: E402

__all__ = ["DTYPES", "Package", "ct", "sizes_of", "zeros_like"]

_ARRAY = ct.proto.FeatureTypes_pb2.ArrayFeatureType
DTYPES = {_ARRAY.FLOAT16: np.float16, _ARRAY.FLOAT32: np.float32, _ARRAY.INT32: np.int32}


class Package:
    def __init__(self, path: Path) -> None:
        # Given a folder without one, coremltools would start a new package in it.
        if not (path / "Manifest.json").is_file():
            raise ValueError(f"{path}: not an .mlpackage")
        self.path = path
        self.spec = ct.utils.load_spec(str(path))
        description = self.spec.description
        self.metadata: dict[str, str] = dict(description.metadata.userDefined)
        if "coreml_ios" not in self.metadata:
            raise ValueError(f"{path}: not a package that `assay export` wrote")
        self.context = int(self.metadata["max_context"])
        self.compute_units = self.metadata["coreml_compute_units"]
        self.inputs = {feature.name: feature.type.multiArrayType for feature in description.input}
        self.states = {feature.name: feature.type.stateType.arrayType for feature in description.state}

    @cached_property
    def program(self) -> Any:
        """Rebuilt by coremltools, which checks each operation's types, and that the target has it."""
        weights = self.path / "Data/com.apple.CoreML/weights"
        return milproto.load(self.spec, self.spec.specificationVersion, str(weights))

    def too_new_for(self, macos: str) -> str:
        """Why that version cannot load it, if it cannot."""
        needed = int(self.metadata["coreml_macos"])
        return f"the package needs macOS {needed}, and this is {macos}" if int(macos.split(".")[0]) < needed else ""

    def compile(self, folder: Path) -> str:
        """On a Mac, does what Xcode does to it."""
        # Core ML knows a package only by its extension.
        named = shutil.copytree(self.path, folder / "model.mlpackage")
        return str(ct.utils.compile_model(str(named), str(folder / "model.mlmodelc")))


def sizes_of(array: Any) -> list[range]:
    """What each dimension of an input may be."""
    ranges = [range(size.lowerBound, size.upperBound + 1) for size in array.shapeRange.sizeRanges]
    return ranges or [range(size, size + 1) for size in array.shape]


def zeros_like(array: Any) -> Any:
    return np.zeros(tuple(array.shape), DTYPES[array.dataType])
