// What the worker needs of llama.cpp, as functions of plain numbers. The layout of llama.h's structures
// changes from week to week, so this is compiled against the header of whichever build is measured.
//
// Each generic lambda covers a difference between llama.cpp and its fork ik_llama.cpp.

#include <llama.h>

#include <cstdio>

namespace {

// A worker holds one session for its whole life.
llama_context* context = nullptr;
llama_batch batch;
int vocabulary = 0;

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

void start() {
  llama_log_set(log_problems, nullptr);
  llama_backend_init();
}

}  // namespace

// Each function but the last returns 0 on failure.
extern "C" {

int bridge_quantize(const char* from, const char* to, int file_type, int threads) {
  start();
  llama_model_quantize_params parameters = llama_model_quantize_default_params();
  parameters.ftype = static_cast<llama_ftype>(file_type);
  parameters.nthread = threads;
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
