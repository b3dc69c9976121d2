// The kernels of one instruction set. The Makefile compiles this file once for each.
#include "ops/simd/composites.h"
#include "ops/simd/layouts.h"
#include "ops/simd/random.h"
#include "ops/simd/strips.h"
#include "ops/simd/tiles.h"

#define ASSAY_QUOTE(word) #word
#define ASSAY_NAME(isa) ASSAY_QUOTE(isa)

namespace assay::ASSAY_ISA {

extern const SimdKernels kKernels = {
    .name = ASSAY_NAME(ASSAY_ISA),
    .vector_bytes = sizeof(Floats),
    .tile_vectors = kTileVectors,
    .has_fma = kHasFma,
    .strip = strip_kernel,
    .tile = tile_kernel,
    .row_tile = row_tile_kernel,
    .widen_half = widen_half,
    .widen_float = widen_float,
    .narrow_double = narrow_double,
    .widen_bytes = widen_bytes,
    .narrow_half = narrow_half,
    .look_up_by_half = look_up_by_half,
    .fold = fold,
    .normal_probability = normal_probability,
    .softmax = softmax,
    .transpose_words = transpose_words,
    .decode_fields = decode_fields,
    .look_up_halves = look_up_halves,
    .random_words = random_words,
    .scale_shorts = scale_shorts,
};

}  // namespace assay::ASSAY_ISA
