// Linked just before XNNPACK, so that its kernels lie at the same place in their pages whatever else changes.
// In one build of eight, a kernel's inner loop otherwise crossed a page, and prefill was 2 to 5% slower.

extern "C" [[gnu::aligned(4096)]] void assay_page_break() {}
