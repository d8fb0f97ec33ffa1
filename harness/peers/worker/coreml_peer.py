"""The packages that Assay exports, in Core ML on a Mac, and emulated anywhere else."""

import platform
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from conversation import Message, Settings, Skipped
from stages import Peer, Session


class CoreMl(Peer):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        try:
            self._tools = f"coremltools {metadata.version('coremltools')}"
        except metadata.PackageNotFoundError:
            raise Skipped("coremltools is not installed") from None
        if settings.take("speculation"):
            raise Skipped("only Assay's own runtime speculates")
        # The other settings are the export's, which has refused any that it does not know.
        self._compute_units = settings.take("coreml_compute_units")
        self.emulator = "" if platform.system() == "Darwin" else self._tools

    def describe(self) -> str:
        if self.emulator:
            return f"{self._tools}, emulated"
        return f"Core ML on macOS {platform.mac_ver()[0]}, through {self._tools}"

    def exporter(self) -> Callable[[Path, Path], Message]:
        raise Skipped("Assay's own worker exports for Core ML")

    def install(self, program: Path) -> Path:
        self._package = import_module("coreml_package").Package(program)
        if self._package.context < self.context:
            raise Skipped(f"the package holds {self._package.context} tokens, and the workload needs {self.context}")
        if self.emulator:
            return program
        self._scratch = TemporaryDirectory(dir=program.parent)
        if lack := self._package.too_new_for(platform.mac_ver()[0]):
            raise Skipped(lack)
        return Path(self._package.compile(Path(self._scratch.name)))

    def loader(self) -> tuple[Callable[[Path], Session], Message]:
        package = self._package
        units = self._compute_units or package.compute_units
        sessions = import_module("coreml_session")
        chosen = {"coreml_ios": package.metadata["coreml_ios"], "coreml_compute_units": units}
        if self.emulator:
            return lambda _: sessions.open_emulated(package), chosen
        return lambda compiled: sessions.open_compiled(package, compiled, units), chosen
