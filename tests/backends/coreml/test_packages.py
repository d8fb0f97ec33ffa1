"""Each package as coremltools loads and evaluates it, against Assay's simulation of it on the CPU."""

import json

import numpy as np
import pytest
from coreml_check import faults_of, mean_kl, run
from coreml_emulator import round_to_fp16
from coreml_package import Package
from coreml_session import open_emulated

STEPS = 5
IDS = np.random.default_rng(1).integers(0, 211, 24).tolist()

# Rounding each result to fp16 gives about 0.001. A wrong sign, scale or position gives over 0.05.
FP16_ERROR = 0.004

CALIBRATED = "--calibration_tokens 512"
WEIGHT_RECIPES = {
    "": 15,
    "-qmode int8": 16,
    "--coreml-quantize b4w": 18,
    "--coreml-quantize c4w": 18,
    "--pt2e_quantize coreml_c4w": 18,
}
ACTIVATION_RECIPES = {
    "coreml_8a_c8w": 17,
    "coreml_baseline_8a_c8w": 17,
    "coreml_8a_c4w": 18,
    "coreml_baseline_8a_c4w": 18,
}


def at_each_ios(recipes):
    return [(recipe, ios) for recipe, lowest in recipes.items() for ios in range(lowest, 19)]


def worst_error(found, expected):
    """Of any one token's logits, relative to their size."""
    return (np.linalg.norm(found - expected, axis=1) / np.maximum(np.linalg.norm(expected, axis=1), 1e-6)).max()


def operations_of(package, kind):
    return [each for each in package.program.functions["main"].operations if each.op_type == kind]


@pytest.fixture
def simulate(assay, export, tmp_path):
    def logits(flags="", ids=IDS, **options):
        program = export(flags, name="simulation.assay", **options)
        (tmp_path / "ids").write_text(" ".join(map(str, ids)))
        assay("logits", "--model_path", program, "--ids", tmp_path / "ids", "--out", tmp_path / "logits.npy", "-t", 1)
        return np.load(tmp_path / "logits.npy")

    return logits


@pytest.fixture
def compare(export, simulate):
    """Checks a recipe's package. Gives it, its logits over a prompt and some steps, and the simulation's."""

    def both(flags="", ids=IDS, **options):
        package = Package(export(flags, **options))
        assert faults_of(package) == []
        return package, run(open_emulated(package), ids, STEPS), simulate(flags, ids, **options)

    return both


@pytest.mark.parametrize(("recipe", "ios"), at_each_ios(WEIGHT_RECIPES))
def test_weight_recipes_match_the_simulation(compare, recipe, ios):
    package, found, expected = compare(f"{recipe} --coreml-ios {ios}")
    assert worst_error(found, expected) < FP16_ERROR
    assert package.spec.specificationVersion == ios - 9
    cache = {f"{part}_{layer}" for part in ("keys", "values") for layer in range(4)}
    assert package.states.keys() == (cache if ios == 18 else set())
    assert package.inputs.keys() == {"tokens", "position", "logit_rows"} | (set() if ios == 18 else cache)


@pytest.mark.parametrize(("recipe", "ios"), at_each_ios(ACTIVATION_RECIPES))
def test_activation_recipes_match_the_simulation(assay, compare, tmp_path, recipe, ios):
    package, found, expected = compare(f"--pt2e_quantize {recipe} {CALIBRATED} --coreml-ios {ios}")
    # fp16 tips some codes the other way, and each tips more, which gives about 0.004. So the steps are compared too.
    assert mean_kl(expected, found) < 0.01

    codes, lowest = ("int8", -128) if "baseline" in recipe else ("uint8", 0)
    grids = json.loads(assay("inspect", tmp_path / "simulation.assay", "--json").stdout)["activations"]
    steps = zip(operations_of(package, "quantize"), operations_of(package, "dequantize"), grids, strict=True)
    for there, back, grid in steps:
        assert there.name.startswith(grid["name"].replace(".", "_"))
        assert there.output_dtype.val == codes
        assert there.scale.val == back.scale.val == np.float32(grid["scale"])
        assert there.zero_point.val == back.zero_point.val == grid["zero_point"] + lowest
        assert back.outputs[0].child_ops


def test_calibrated_weights_match_the_simulation(compare, repo_root):
    text = repo_root / "bundled/calibration.txt"
    _, found, expected = compare(f"--coreml-quantize b4w --calibration_file {text} {CALIBRATED}")
    assert worst_error(found, expected) < FP16_ERROR


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--kv_mode off", {}),
        ("--kv_mode off --disable_dynamic_shape", {}),
        ("--disable_dynamic_shape", {}),
        ("--disable_dynamic_shape --coreml-enable-state", {}),
        ("--max_seq_length 7", {"family": "qwen2"}),
        ("--max_seq_length 7 --coreml-enable-state", {"family": "qwen3"}),
        ("-E 8,0", {}),
        ("-qmode int8 -E 8,32", {}),
        ("-qmode int8 --precision down_proj=4,32;layers.0.self_attn=float", {}),
        # No group divides these widths, and the odd ones end a matrix in half a byte.
        ("-qmode 4w -G 64 -E 4,32", {}),
        ("-qmode 4w -G row", {"width": 75, "ffn": 301}),
        # A table that is written in several slices.
        ("-qmode 4w -E 4,0", {"width": 75, "vocabulary": 7001, "layers": 1}),
        ("", {"width": 75, "vocabulary": 7001, "layers": 1}),
    ],
)
def test_other_shapes_match_the_simulation(compare, checkpoint, flags, shape):
    _, found, expected = compare(flags, model=checkpoint(**shape))
    assert worst_error(found, expected) < FP16_ERROR


@pytest.mark.parametrize("ios", [15, 18])
def test_the_cache_can_be_rewound_and_filled_to_its_end(export, simulate, checkpoint, ios):
    options = {"model": checkpoint(), "context": len(IDS)}
    session = open_emulated(Package(export(f"--coreml-ios {ios}", **options)))
    expected = simulate(**options)
    session.feed(IDS[:4] + IDS[::-1][:15])
    session.rewind(4)
    calls = IDS[4:6], IDS[6:7], IDS[7:8], IDS[8:-1], IDS[-1:]
    assert worst_error(np.array([row for ids in calls for row in session.logits(ids)]), expected[4:]) < FP16_ERROR
    with pytest.raises(ValueError, match="25 tokens do not fit the package's context of 24"):
        session.feed([1])


def test_what_the_caller_leaves_in_a_new_cache_is_never_read(export, simulate, checkpoint):
    model = checkpoint()
    session = open_emulated(Package(export(model=model)))
    for cache in session._cache.values():
        cache.fill(np.nan)
    assert worst_error(run(session, IDS, STEPS), simulate(model=model)) < FP16_ERROR


def test_late_positions_turn_as_far_as_they_should(export, checkpoint):
    package = Package(export(model=checkpoint(layers=1), context=8192))
    tables = [each.x.val for each in operations_of(package, "gather") if each.x.shape == (8192, 1, 8)]
    angles = np.outer(np.arange(8192), 500000 ** (-np.arange(4) / 4))[:, None]
    expected = [np.dstack([np.cos(angles), np.cos(angles)]), np.dstack([-np.sin(angles), np.sin(angles)])]
    np.testing.assert_allclose(tables, expected, atol=5e-4)


def test_norms_stay_finite_and_right(compare, checkpoint):
    def edit(weights):
        table = weights["model.embed_tokens.weight"]
        table[0] = 0
        table[1] = 300
        table[2, 7] = 26500
        table[3] = 1000 * (np.arange(4096) == 7)
        table[4] *= 0.05  # Smaller than epsilon.
        table[5] = -65504
        for name in "self_attn.o_proj", "mlp.down_proj":
            weights[f"model.layers.0.{name}.weight"] *= 0

    _, found, expected = compare(ids=[*range(8)], model=checkpoint(edit, width=4096, ffn=32, layers=1))
    assert not found[0].any()
    assert worst_error(found, expected) < FP16_ERROR


@pytest.mark.parametrize(("query", "ios"), [(0, 15), (40, 15), (40, 18)])
def test_attention_stays_finite_and_right(compare, checkpoint, query, ios):
    """128 values of 1,000, with equal scores, or with products of 102,400 before they are scaled."""

    def edit(weights):
        weights["model.embed_tokens.weight"][:] = weights["model.layers.0.input_layernorm.weight"][:] = 1
        for name, value in {"q": query, "k": 40, "v": 1000}.items():
            weights[f"model.layers.0.self_attn.{name}_proj.weight"][:] = value / 72

    model = checkpoint(edit, head=64, layers=1)
    _, found, expected = compare(f"--coreml-ios {ios}", ids=[1] * 128, model=model, context=128)
    assert worst_error(found, expected) < FP16_ERROR


def test_the_emulator_rounds_as_a_cast_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    edges = np.array([65519.99, 65520, 1e9, 3e38, 1e-40, np.inf, np.nan], np.float32)
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), edges])
    with np.errstate(all="ignore"):
        for signed in values, -values:
            np.testing.assert_array_equal(round_to_fp16(signed), signed.astype(np.float16))


def test_the_emulator_overflows_where_fp16_does(compare, checkpoint):
    def edit(weights):
        weights["model.layers.0.mlp.up_proj.weight"] *= 1e5

    _, found, expected = compare(model=checkpoint(edit))
    assert np.isfinite(expected).all()
    assert not np.isfinite(found).all()


def test_the_check_finds_what_loading_hides(export, checkpoint):
    path = export("--coreml-ios 17", model=checkpoint(layers=1))
    package = Package(path)
    operations = package.spec.mlProgram.functions["main"].block_specializations["CoreML7"].operations
    del next(each for each in operations if each.type == "gather").inputs["validate_indices"]
    operations[0].outputs[0].type.tensorType.dimensions[0].constant.size += 1
    package.inputs["keys_0"].shape[1] += 1
    described, constant, gather = faults_of(package)
    assert "keys_0 is described as [2, 33, 8]" in described
    assert constant.startswith("const") and "outputs" in constant
    assert gather.startswith("gather") and "validate_indices" in gather


@pytest.mark.parametrize(("flags", "novelty"), [("-qmode int8", "batch_dims"), ("-qmode 4w", "blockwise_shift_scale")])
def test_loading_refuses_what_is_newer_than_the_target(export, checkpoint, flags, novelty):
    package = Package(export(flags, model=checkpoint(layers=1)))
    package.spec.specificationVersion -= 1
    with pytest.raises((KeyError, ValueError), match=novelty):
        faults_of(package)
