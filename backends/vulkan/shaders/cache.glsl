// The KV cache has a row for each position: every key head, then every value head. A head fills whole words, and one
// of INT8 has its scale in a further word.

const uint WORD_QUADS = CACHE_TYPE == FP32 ? 1 : (CACHE_TYPE <= BF16 ? 2 : 4);
const uint ELEMENT_WORDS = (HEAD_QUADS + WORD_QUADS - 1) / WORD_QUADS;
const uint HEAD_WORDS = CACHE_TYPE == INT8 ? ELEMENT_WORDS + 1 : ELEMENT_WORDS;

// To nearest even. The rounding of packHalf2x16 is the driver's choice, so it is left nothing to round.
uvec4 round_off(vec4 x, uint dropped) {
  const uvec4 bits = floatBitsToUint(x);
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

// For the int8 types, `x` is already divided by its scale.
void write_cache(uint head, uint quad, vec4 x) {
  const uint word = head + quad / WORD_QUADS;
  if (CACHE_TYPE == FP32) {
    target[word] = floatBitsToUint(x);
  } else if (CACHE_TYPE == FP16) {
    const vec4 rounded = uintBitsToFloat(round_off(clamp(x, -65504, 65504), 13));
    target[word][quad % 2 * 2] = packHalf2x16(rounded.xy);
    target[word][quad % 2 * 2 + 1] = packHalf2x16(rounded.zw);
  } else if (CACHE_TYPE == BF16) {
    const uvec4 rounded = round_off(x, 16);
    target[word][quad % 2 * 2] = rounded.x >> 16 | rounded.y;
    target[word][quad % 2 * 2 + 1] = rounded.z >> 16 | rounded.w;
  } else {
    const uvec4 bytes = uvec4(roundEven(clamp(x, -127, 127)) + 128) << uvec4(0, 8, 16, 24);
    target[word][quad % 4] = bytes.x | bytes.y | bytes.z | bytes.w;
  }
}

void write_cache_scale(uint head, float scale) { target[head + ELEMENT_WORDS].x = floatBitsToUint(scale); }

// For INT8_STATIC, the result is still to be multiplied by its channels' scales.
vec4 read_cache(uint head, uint quad) {
  const uvec4 word = target[head + quad / WORD_QUADS];
  if (CACHE_TYPE <= BF16) return widen(CACHE_TYPE, word, quad);
  const vec4 steps = vec4(uvec4(word[quad % 4]) >> uvec4(0, 8, 16, 24) & 0xff) - 128;
  return CACHE_TYPE == INT8 ? steps * uintBitsToFloat(target[head + ELEMENT_WORDS].x) : steps;
}
