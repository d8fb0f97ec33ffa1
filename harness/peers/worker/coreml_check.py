"""Checks a package that Assay exported. On a Mac, it also runs it in Core ML, and compares that with the emulator."""

import argparse
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from coreml_package import DTYPES, Package, ct, sizes_of
from coreml_session import open_compiled, open_emulated
from coremltools.converters.mil.backend.mil.load import MILProtoExporter
from coremltools.converters.mil.mil import types
from stages import Session

PROMPT, STEPS = 12, 4

# The KL that Core ML may be from the emulator. Neither bound has met a device. Quantized activations get more, since
# a code that rounds the other way moves everything after it.
FLOAT_BOUND, QUANTIZED_BOUND = 0.01, 0.1


def _forms(function: Any) -> dict[tuple[str, ...], Any]:
    """Each operation's parameters, how each is given, and the types that it gives; by the names that identify it."""
    forms = {}
    for operation in function.block_specializations[function.opset].operations:
        names = [output.name for output in operation.outputs] or [operation.inputs["input"].arguments[0].name]
        forms[operation.type, *names] = {
            "inputs": {
                key: [one.WhichOneof("binding") for one in to.arguments] for key, to in operation.inputs.items()
            },
            "attributes": {key: value.type for key, value in operation.attributes.items()},
            "outputs": [output.type for output in operation.outputs],
        }
    return forms


def _operation_faults(package: Package) -> Iterator[str]:
    """coremltools fills in defaults as it loads, so writing the program again shows any that was left out."""
    with TemporaryDirectory() as weights:
        rewritten = MILProtoExporter(package.program, weights, package.spec.specificationVersion).export()
    ours, theirs = package.spec.mlProgram.functions["main"], rewritten.functions["main"]
    if ours.opset != theirs.opset:
        yield f"the opset is {ours.opset}, and the specification's is {theirs.opset}"
    written, expected = _forms(ours), _forms(theirs)
    for key, form in written.items():
        for part, value in expected.get(key, {"name": None}).items():
            if form.get(part, "") != value:
                yield f"{' '.join(key)}: coremltools writes its {part} otherwise: {value}"


def _description_faults(package: Package) -> Iterator[str]:
    function = package.program.functions["main"]
    outputs = {feature.name: feature.type.multiArrayType for feature in package.spec.description.output}
    described = package.inputs | package.states | outputs
    variables = function.inputs | {output.name: output for output in function.outputs}
    if described.keys() != variables.keys():
        yield f"the description has {sorted(described)}, and the function {sorted(variables)}"
        return
    for name, array in described.items():
        variable = variables[name]
        shape = [size if isinstance(size, int | np.integer) else None for size in variable.shape]
        declared = [sizes[0] if len(sizes) == 1 else None for sizes in sizes_of(array)]
        if declared != ([] if name in outputs and None in shape else shape):
            yield f"{name} is described as {declared}, and is {shape}"
        if DTYPES[array.dataType] != types.nptype_from_builtin(variable.dtype):
            yield f"{name} is described with another type than it has"
        if variable.dtype == types.fp16 and package.spec.specificationVersion < ct.target.iOS16:
            yield f"{name} is fp16, which an input or output cannot be before iOS 16"


def faults_of(package: Package) -> list[str]:
    """Besides those for which loading the program throws."""
    return [*_description_faults(package), *_operation_faults(package)]


def run(session: Session, ids: list[int], steps: int) -> Any:
    """Every token's logits: a prompt, and then the last `steps` one at a time."""
    calls = [ids[:-steps], *([token] for token in ids[-steps:])]
    return np.array([row for call in calls for row in session.logits(call)], np.float64)


def mean_kl(expected: Any, found: Any) -> float:
    p, q = (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True) for logits in (expected, found))
    return float((np.exp(p) * (p - q)).sum(axis=1).mean())


def _compare_with_core_ml(package: Package, ids: list[int], steps: int, emulated: Any) -> bool:
    if lack := package.too_new_for(platform.mac_ver()[0]):
        raise ValueError(lack)
    with TemporaryDirectory() as folder:
        session = open_compiled(package, Path(package.compile(Path(folder))), package.compute_units)
        kl = mean_kl(emulated, run(session, ids, steps))
    bound = QUANTIZED_BOUND if package.metadata["qmode"].startswith("8a") else FLOAT_BOUND
    print(f"Core ML ran it on {package.compute_units}, at KL {kl:.5f} from the emulator; the bound is {bound}.")
    return kl <= bound


def check(package: Package) -> bool:
    if faults := faults_of(package):
        print(*faults, sep="\n")
        return False
    print(f"coremltools loads it for iOS {package.metadata['coreml_ios']}, and would write the same parameters.")

    ids = list(range(min(PROMPT + STEPS, package.context)))
    emulated = run(open_emulated(package), ids, STEPS)
    if not np.isfinite(emulated).all():
        print("Emulated, it gives logits that are not finite.")
        return False
    if platform.system() == "Darwin":
        return _compare_with_core_ml(package, ids, STEPS, emulated)
    print("Emulated, it gives finite logits. Core ML did not run it, since this is not a Mac.")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    try:
        passed = check(Package(parser.parse_args().package))
    except ValueError as error:
        parser.error(str(error))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
