"""Evaluates a package with the NumPy code in coremltools' definitions of its operations.

Each operation computes in fp32, and an fp16 result is then rounded to fp16, so it overflows where it would have to
be stored. What a device does inside an operation is not modelled. NumPy's own fp16 products are far too slow.
"""

import copy
from typing import Any

import numpy as np
from coreml_package import DTYPES, Package, sizes_of, zeros_like
from coremltools.converters.mil.mil import types

Arrays = dict[str, Any]


class _Known:
    """Stands in for a variable whose value is known, as far as the definitions look at one."""

    def __init__(self, value: Any) -> None:
        self.val = self.sym_val = value
        self.shape = np.shape(value)
        self.rank = len(self.shape)
        self.dtype = types.str if isinstance(value, str) else types.numpy_type_to_builtin_type(np.result_type(value))


def round_to_fp16(values: Any) -> Any:
    """What casting fp32 there and back gives. NumPy's cast crawls through values that underflow, as softmax's do."""
    power = np.clip((values.view(np.int32) & np.int32(0x7F800000)).view(np.float32), 2.0**-14, 2.0**15)
    # Near this, fp32 is spaced as fp16 is near the value, so the addition does the rounding.
    shift = power * np.float32(1.5 * 2**13)
    rounded = values + shift
    rounded -= shift
    # What is too large for fp16 now overflows fp32.
    rounded *= np.float32(2.0**112)
    rounded *= np.float32(2.0**-112)
    return rounded


def _held_as(variable: Any, value: Any) -> Any:
    """The value as that variable would hold it, with fp16 widened again."""
    if variable.dtype == types.str:
        return value
    if variable.dtype == types.bool and np.ndim(value) == 0:
        return bool(value)
    array = np.asarray(value)
    if variable.dtype != types.fp16:
        return array.astype(types.nptype_from_builtin(variable.dtype), copy=False)[()]
    wide = array.astype(np.float32, copy=False)
    return (wide if array.dtype == np.float16 else round_to_fp16(wide))[()]


def _evaluate(operation: Any, values: Arrays) -> Any:
    bound = copy.copy(operation)
    bound._input_vars = dict(operation._input_vars)
    for parameter, given in operation.inputs.items():
        many = isinstance(given, list | tuple)
        known = [_Known(values[each.name]) for each in given] if many else _Known(values[given.name])
        bound._input_vars[parameter] = known
        setattr(bound, parameter, known)
    # To keep a converter from folding it away, dequantize gives its value under another name.
    return bound.materialized_val_inference() if operation.op_type == "dequantize" else bound.value_inference()


def _variables_read(operation: Any) -> list[Any]:
    given = operation.inputs.values()
    return [variable for each in given for variable in (each if isinstance(each, list | tuple) else [each])]


class Emulator:
    """Takes the place of coremltools' model, which needs a Mac."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._function = package.program.functions["main"]
        self._constants: Arrays = {}
        self._steps = []
        for operation in self._function.operations:
            result = operation.outputs[0]
            if operation.op_type.startswith("constexpr_"):
                self._constants[result.name] = _held_as(result, operation.materialized_val_inference())
            elif operation.op_type == "const":
                self._constants[result.name] = _held_as(result, result.val)
            else:
                self._steps.append(operation)
        self._last_reader = {variable.name: step for step in self._steps for variable in _variables_read(step)}
        self._last_reader |= {output.name: None for output in self._function.outputs}

    def make_state(self) -> Arrays:
        return {name: zeros_like(array).astype(np.float32) for name, array in self._package.states.items()}

    def predict(self, inputs: Arrays, state: Arrays | None = None) -> Arrays:
        self._check(inputs)
        values = self._constants | {name: _held_as(self._function.inputs[name], inputs[name]) for name in inputs}
        with np.errstate(all="ignore"):
            for step in self._steps:
                result = step.outputs[0]
                values[result.name] = _held_as(result, self._run(step, values, state or {}))
                for variable in _variables_read(step):
                    if self._last_reader[variable.name] is step:
                        values.pop(variable.name, None)
        outputs = self._function.outputs
        return {output.name: values[output.name].astype(types.nptype_from_builtin(output.dtype)) for output in outputs}

    @staticmethod
    def _run(step: Any, values: Arrays, state: Arrays) -> Any:
        if step.op_type == "read_state":
            return state[step.input.name]
        if step.op_type == "coreml_update_state":
            state[step.state.name] = values[step.value.name]
            return state[step.state.name]
        return _evaluate(step, values)

    def _check(self, inputs: Arrays) -> None:
        """Refuses what the package's description does not allow, as Core ML would."""
        if inputs.keys() != self._package.inputs.keys():
            raise ValueError(f"the package takes {sorted(self._package.inputs)}, not {sorted(inputs)}")
        for name, array in self._package.inputs.items():
            given = inputs[name]
            fits = all(size in allowed for size, allowed in zip(given.shape, sizes_of(array), strict=True))
            if not fits or given.dtype != DTYPES[array.dataType]:
                raise ValueError(f"the input {name} cannot be {given.dtype} of shape {given.shape}")
