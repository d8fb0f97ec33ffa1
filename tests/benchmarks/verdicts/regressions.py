"""Real regressions, as edits to Assay's own source. The product has no switches for them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str
    then: "Edit | None" = None

    def apply(self, root: Path) -> None:
        text = (root / self.file).read_text()
        if text.count(self.old) != 1:
            raise SystemExit(f"{self.file} no longer has exactly one `{self.old}`; update {Path(__file__).name}")
        (root / self.file).write_text(text.replace(self.old, self.new))
        if self.then:
            self.then.apply(root)

    def undo(self, root: Path) -> None:
        Edit(self.file, self.new, self.old).apply(root)


def before(file: str, anchor: str, code: str) -> Edit:
    return Edit(file, anchor, code + anchor)


EXECUTOR = "backends/cpu/executor.cpp"

CAST_TO_FP32 = before(
    "exporters/tensor_inputs.cpp",
    "  if (calibration == nullptr) return inputs;",
    """
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = graph.tensors[i];
    if (tensor.rows == 1) continue;
    auto whole = std::make_shared<std::vector<float>>(tensor.elements());
    inputs[i].source(0, *whole);
    inputs[i].source = [whole, width = std::size_t(tensor.columns)](int row, std::span<float> values) {
      std::copy_n(whole->begin() + row * width, values.size(), values.begin());
    };
  }
""",
)

ONE_DUMMY_TOKEN = Edit(
    "exporters/calibration/calibration.cpp",
    "model.run(sequences, pass);",
    "model.run(cut_sequences(std::vector<Token>{1}, 2, std::nullopt), pass);",
)

ROPE_EXPONENT = Edit(
    "exporters/model/decoder.cpp", "std::pow(config.rope_theta, -2.0 *", "std::pow(config.rope_theta, -1.0 *"
)

SYNTAX_ERROR = before("harness/worker/main.cpp", "#include <cstdio>", '#include "a header that was never added"\n')


def slow_rope(share: float) -> Edit:
    """In bf16 cells, RoPE waits for a share of the last decode step's time, so that the slowdown is that share on
    any machine."""
    timing = f"""
static double owed = 0;
static double waited = 0;

void Executor::run_steps() {{
  struct Debt {{
    bool decoding;
    Stopwatch stopwatch;
    ~Debt() {{ owed = decoding ? (stopwatch.seconds() - std::exchange(waited, 0)) * {share} : owed; }}
  }} debt{{graph_.kv_type == DType::bf16 && call_.count == 1}};
"""
    waiting = """    case Op::rope:
      if (owed > 0 && call_.count == 1) {
        for (const Stopwatch stopwatch; waited < owed;) waited = stopwatch.seconds();
        owed = 0;
      }
"""
    return Edit(
        EXECUTOR, "void Executor::run_steps() {\n", timing, then=Edit(EXECUTOR, "    case Op::rope:\n", waiting)
    )


def extra_buffer(size: int) -> Edit:
    """In bf16 cells, the executor holds this many more bytes."""
    return before(
        EXECUTOR,
        "  for (const NodeRange& nodes : plan_.steps)",
        f"  if (graph.kv_type == DType::bf16) vectors_[-1].assign({size} / sizeof(float), 1.0F);\n",
    )


def padding(size: int) -> Edit:
    """Moves all the code that is linked after the worker's main(), as any unrelated change does."""
    code = f'asm(".pushsection .text\\n.skip {size}\\n.popsection");\n'
    return before("harness/worker/main.cpp", "int main(", code)
