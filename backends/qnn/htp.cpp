#include "assay/backends/qnn/htp.h"

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <fcntl.h>
#include <onnxruntime_cxx_api.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "assay/backends/qnn/chips.h"
#include "assay/backends/qnn/npu_graph.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/cache_folder.h"
#include "assay/runtime/platform/mapping.h"

namespace assay::qnn {
namespace fs = std::filesystem;
namespace {

constexpr const char* provider = "QNNExecutionProvider";

// Where scripts/install_qnn.sh puts them.
fs::path runtime_library() { return tools_folder() / "qnn/libonnxruntime.so"; }
fs::path plugin_library() { return tools_folder() / "qnn/onnxruntime_qnn/libonnxruntime_providers_qnn.so"; }
fs::path htp_library() { return tools_folder() / "qnn/onnxruntime_qnn/libQnnHtp.so"; }

/// Qualcomm's library prints a banner on standard output, where our results go.
class MutedOutput {
 public:
  MutedOutput() {
    std::fflush(stdout);
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    close(nowhere);
  }
  MutedOutput(const MutedOutput&) = delete;
  MutedOutput& operator=(const MutedOutput&) = delete;
  ~MutedOutput() {
    std::fflush(stdout);
    dup2(saved_, STDOUT_FILENO);
    close(saved_);
  }

 private:
  int saved_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
};

void load_api() {
  if (const auto reason = missing_libraries()) throw InputError("{}", *reason);
  // It is read as the library loads, so the call that switches telemetry off would come too late.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  void* library = dlopen(runtime_library().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  const OrtApi* api = entry != nullptr
                          ? reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()->GetApi(ORT_API_VERSION)
                          : nullptr;
  if (api == nullptr) {
    throw std::runtime_error(fmt::format("cannot load ONNX Runtime ({}); run scripts/install_qnn.sh again",
                                         entry == nullptr ? dlerror() : "it is too old"));
  }
  Ort::InitApi(api);
}

/// The process's one ONNX Runtime, with the plugin.
class Runtime {
 public:
  /// It is never destroyed: at exit, the libraries' own statics may already be gone.
  static Runtime& get() {
    static auto* const runtime = new Runtime;
    return *runtime;
  }

  /// `model` is a path, or the bytes and their number.
  template <class... Model>
  Ort::Session open(Ort::SessionOptions& session, const Settings& options, Sharing sharing, Model... model) {
    const std::scoped_lock turn(opening_);
    const MutedOutput muted;
    first_error_.clear();
    session.SetIntraOpNumThreads(1);
    // Its rewrites of QDQ graphs would move the rounding.
    session.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    session.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    if (sharing != Sharing::none) session.AddConfigEntry("ep.share_ep_contexts", "1");
    if (sharing == Sharing::last) session.AddConfigEntry("ep.stop_share_ep_contexts", "1");
    try {
      session.AppendExecutionProvider_V2(
          environment_, {device()},
          std::unordered_map<std::string, std::string>(options.begin(), options.end()));
      return {environment_, model..., session};
    } catch (const Ort::Exception& error) {
      explain(error);
    }
  }

 private:
  Runtime() {
    load_api();
    environment_ = Ort::Env(ORT_LOGGING_LEVEL_ERROR, "assay", log, this);
    environment_.DisableTelemetryEvents();
    environment_.RegisterExecutionProviderLibrary(provider, plugin_library());
  }

  static void log(void* self, OrtLoggingLevel, const char*, const char*, const char*, const char* message) {
    constexpr std::size_t longest = 400;
    std::string& first = static_cast<Runtime*>(self)->first_error_;
    if (first.empty()) first = std::string_view(message).substr(0, longest);
  }

  /// A failure's own message rarely gives its cause. The log does.
  [[noreturn]] void explain(const Ort::Exception& error) const {
    constexpr std::string_view refusal = "Unsupported nodes in QNN EP: ";
    if (first_error_.starts_with(refusal))
      throw InputError("Qualcomm's NPU refuses {}", first_error_.substr(refusal.size()));
    throw std::runtime_error(fmt::format("Qualcomm's HTP library failed: {} {}", error.what(), first_error_));
  }

  Ort::ConstEpDevice device() const {
    const OrtHardwareDeviceType wanted = emulated ? OrtHardwareDeviceType_CPU : OrtHardwareDeviceType_NPU;
    for (const Ort::ConstEpDevice& device : environment_.GetEpDevices()) {
      if (device.EpName() == std::string_view(provider) && device.Device().Type() == wanted) return device;
    }
    throw std::runtime_error("Qualcomm's plugin finds no NPU on this machine");
  }

  Ort::Env environment_{nullptr};
  std::mutex opening_;
  std::string first_error_;
};

Ort::Value bound_tensor(const std::string& name, const Ort::TypeInfo& type, const BufferFor& buffer_for) {
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  const ONNXTensorElementDataType element = tensor.GetElementType();
  const Shape shape = tensor.GetShape();
  const std::size_t bytes = elements(shape) * (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16 ? 2 : 1);
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                  buffer_for(name, bytes), bytes, shape.data(), shape.size(), element);
}

}  // namespace

std::optional<std::string> missing_libraries() {
  std::error_code unreadable;
  for (const fs::path& library : {runtime_library(), plugin_library(), htp_library()}) {
    if (!fs::exists(library, unreadable))
      return "QNN's libraries are not installed; run scripts/install_qnn.sh";
  }
  return std::nullopt;
}

Settings htp_options(const Recipe& recipe) {
  return {{"backend_path", htp_library()},
          {"soc_model", std::to_string(chip_of(recipe).soc_model)},
          {"htp_performance_mode", recipe.option("htp_performance_mode")},
          {"offload_graph_io_quantization", "0"},
          {"enable_htp_fp16_precision", "0"}};
}

void compile(const std::string& model, const fs::path& weights, const fs::path& wrapper,
             const Settings& options, Sharing sharing) {
  Runtime& runtime = Runtime::get();
  Ort::SessionOptions session;
  // Given a path, the plugin would name the graph after it, and no two exports would be the same.
  const Mapping mapped(weights);
  session.AddExternalInitializersFromFilesInMemory({weights.filename()}, {mapped.as<char>()},
                                                   {mapped.size()});
  session.AddConfigEntry("session.use_external_initializer_file_buffers_directly", "1");
  session.AddConfigEntry("ep.context_enable", "1");
  session.AddConfigEntry("ep.context_embed_mode", "0");
  session.AddConfigEntry("ep.context_file_path", wrapper.c_str());
  runtime.open(session, options, sharing, model.data(), model.size());
}

struct HtpGraph::State {
  Ort::Session session;
  Ort::IoBinding binding{session};
};

HtpGraph::HtpGraph(const fs::path& wrapper, const Settings& options, Sharing sharing,
                   const BufferFor& buffer_for) {
  Runtime& runtime = Runtime::get();
  Ort::SessionOptions session_options;
  state_ = std::make_unique<State>(runtime.open(session_options, options, sharing, wrapper.c_str()));
  auto& [session, binding] = *state_;
  for (std::size_t i = 0; const std::string& name : session.GetInputNames()) {
    binding.BindInput(name.c_str(), bound_tensor(name, session.GetInputTypeInfo(i++), buffer_for));
  }
  for (std::size_t i = 0; const std::string& name : session.GetOutputNames()) {
    binding.BindOutput(name.c_str(), bound_tensor(name, session.GetOutputTypeInfo(i++), buffer_for));
  }
}

HtpGraph::HtpGraph(HtpGraph&&) noexcept = default;
HtpGraph::~HtpGraph() = default;

void HtpGraph::run() { state_->session.Run(Ort::RunOptions{nullptr}, state_->binding); }

}  // namespace assay::qnn
