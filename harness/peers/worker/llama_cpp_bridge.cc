// What the worker needs of llama.cpp, as functions of plain numbers. The layout of llama.h's structures
// changes from week to week, so this is compiled against the header of whichever build is measured.
//
// Each generic lambda covers a difference between llama.cpp and its fork ik_llama.cpp.

#include <llama.h>

#include <cstdio>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

namespace {

// A worker holds one session for its whole life.
llama_context* context = nullptr;
llama_batch batch;
int vocabulary = 0;

using Observer = void (*)(const char* weight, const float* inputs, int tokens, int columns);
Observer observer = nullptr;

/// By weight, the mean square of each of its inputs.
std::unordered_map<std::string, std::vector<float>> importance;

constexpr auto set_importance = [](auto& parameters) {
  using Entry = std::remove_cvref_t<std::remove_pointer_t<decltype(parameters.imatrix)>>;
  if constexpr (std::is_void_v<Entry>) {
    parameters.imatrix = &importance;
  } else {
    static std::vector<Entry> entries;
    for (const auto& [name, values] : importance)
      entries.push_back({name.c_str(), values.data(), values.size()});
    entries.emplace_back();
    parameters.imatrix = entries.data();
  }
};

constexpr auto set_repacking = [](auto& parameters, bool on) {
  if constexpr (requires { parameters.repack_tensors; }) {
    parameters.repack_tensors = on;
    parameters.use_mmap = !on;
  } else {
    parameters.use_extra_bufts = on;
  }
};

constexpr auto set_flash_attention = [](auto& parameters, bool on) {
  if constexpr (requires { parameters.flash_attn; }) {
    parameters.flash_attn = on;
  } else if constexpr (requires { parameters.flash_attn_type; }) {
    parameters.flash_attn_type = static_cast<decltype(parameters.flash_attn_type)>(on);
  }
};

constexpr auto forget_from = [](auto* session, int position) {
  if constexpr (requires { llama_get_memory(session); }) {
    return llama_memory_seq_rm(llama_get_memory(session), 0, position, -1);
  } else {
    return llama_kv_cache_seq_rm(session, 0, position, -1);
  }
};

void log_problems(ggml_log_level level, const char* text, void* /*data*/) {
  if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

/// Shows the observer the input of each layer's products, which are those that llama-imatrix collects.
/// The fork answers in an int.
template <class Answer>
Answer watch(ggml_tensor* result, bool only_asking, void* /*data*/) {
  if (only_asking)
    return result->op == GGML_OP_MUL_MAT && std::string_view(result->src[0]->name).starts_with("blk.");
  const ggml_tensor* input = result->src[1];
  observer(result->src[0]->name, static_cast<const float*>(input->data), static_cast<int>(input->ne[1]),
           static_cast<int>(input->ne[0]));
  return true;
}

void start() {
  llama_log_set(log_problems, nullptr);
  llama_backend_init();
}

}  // namespace

// Each function that returns an int returns 0 on failure.
extern "C" {

/// Comes before bridge_load().
void bridge_observe(Observer function) { observer = function; }

/// Comes before bridge_quantize().
void bridge_weigh(const char* weight, const float* mean_squares, int columns) {
  importance[weight].assign(mean_squares, mean_squares + columns);
}

int bridge_quantize(const char* from, const char* to, int file_type, int threads) {
  start();
  llama_model_quantize_params parameters = llama_model_quantize_default_params();
  parameters.ftype = static_cast<llama_ftype>(file_type);
  parameters.nthread = threads;
  if (!importance.empty()) set_importance(parameters);
  return llama_model_quantize(from, to, &parameters) == 0;
}

/// Returns the size of the vocabulary.
int bridge_load(const char* path, int threads, int tokens, int batch_tokens, int flash_attention, int repack,
                int int8_cache) {
  start();
  llama_model_params loading = llama_model_default_params();
  loading.n_gpu_layers = 0;
  set_repacking(loading, repack);
  set_flash_attention(loading, flash_attention);
  llama_model* model = llama_model_load_from_file(path, loading);
  if (model == nullptr) return 0;

  llama_context_params running = llama_context_default_params();
  running.n_ctx = tokens;
  running.n_batch = running.n_ubatch = batch_tokens;
  running.n_threads = running.n_threads_batch = threads;
  running.type_k = running.type_v = int8_cache ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
  set_flash_attention(running, flash_attention);
  if (observer != nullptr) running.cb_eval = watch;
  context = llama_init_from_model(model, running);
  if (context == nullptr) return 0;

  batch = llama_batch_init(batch_tokens, 0, 1);
  return vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
}

int bridge_rewind(int position) { return forget_from(context, position); }

/// Appends at most a batch of ids, and computes the logits of the last `outputs`.
int bridge_feed(const llama_token* ids, int count, int position, int outputs) {
  batch.n_tokens = count;
  for (int i = 0; i < count; ++i) {
    if (ids[i] < 0 || ids[i] >= vocabulary) return 0;
    batch.token[i] = ids[i];
    batch.pos[i] = position + i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = i >= count - outputs;
  }
  const bool done = llama_decode(context, batch) == 0;
  llama_synchronize(context);
  return done;
}

const float* bridge_logits(int row) { return llama_get_logits_ith(context, row); }
}
