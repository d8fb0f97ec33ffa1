"""Real regressions, as edits to Assay's own source. The product has no switches for them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str

    def apply(self, root: Path) -> None:
        text = (root / self.file).read_text()
        if text.count(self.old) != 1:
            raise SystemExit(f"{self.file} no longer has exactly one `{self.old}`; update {Path(__file__).name}")
        (root / self.file).write_text(text.replace(self.old, self.new))

    def undo(self, root: Path) -> None:
        Edit(self.file, self.new, self.old).apply(root)


def before(file: str, anchor: str, code: str) -> Edit:
    return Edit(file, anchor, code + anchor)


EXECUTOR = "backends/cpu/executor.cpp"

CAST_TO_FP32 = before(
    "exporters/export.cpp",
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
    "model.run(cut_sequences(tokens, length, options.bos), pass);",
    "model.run(cut_sequences(std::vector<Token>{1}, length, std::nullopt), pass);",
)

ROPE_EXPONENT = Edit(
    "exporters/model/decoder.cpp", "std::pow(config.rope_theta, -2.0 *", "std::pow(config.rope_theta, -1.0 *"
)

SYNTAX_ERROR = before("harness/worker/main.cpp", "#include <cstdio>", '#include "a header that was never added"\n')


def slow_rope(share: float) -> Edit:
    """In bf16 cells, RoPE waits for a share of the last decode step's time, so that the slowdown is that share on
    any machine."""
    return before(
        EXECUTOR,
        "    if (profile_ != nullptr) {\n      const std::chrono::duration<double> spent",
        f"""
    if (graph_.kv_type == DType::bf16 && call_.count == 1) {{
      static Clock::time_point began;
      static std::chrono::duration<double> owed;
      if (&step == &steps_.front()) began = Clock::now();
      if (&step == &steps_.back()) owed = (Clock::now() - began) * {share};
      if (owed.count() > 0 && graph_.nodes[step.nodes.begin].op == Op::rope) {{
        const Clock::time_point from = Clock::now();
        while (Clock::now() - from < owed) continue;
        began += Clock::now() - from;
        owed = {{}};
      }}
    }}
""",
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
