/* The instructions that only the maps use, with stand-ins for cards that lack them. */
#ifndef MARQ_CUDA_MAP_INSTRUCTIONS_CUH
#define MARQ_CUDA_MAP_INSTRUCTIONS_CUH

#include "kernels/cuda/instructions.cuh"

/* A warp adds (16 x 16) (16 x 8), in half precision, to a 16 x 8 matrix laid out as for
 * warp_multiply. A lane has four terms of the sum: a.x and a.z of row g, a.y and a.w of row g + 8,
 * and `low` and `high` of column g. */
DEVICE void warp_multiply_halves(float (&c)[4], uint4 a, unsigned low, unsigned high) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(low), "r"(high));
#else
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
            "{%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(half ? a.z : a.x), "r"(half ? a.w : a.y), "r"(half ? high : low));
#endif
}

/* The nearest half-precision number's bits. Sets `value` to that number. */
DEVICE unsigned round_to_half(float *value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(*value));
    asm("cvt.f32.f16 %0, %1;" : "=f"(*value) : "h"(bits));
    return bits;
}

DEVICE unsigned warp_least(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(WHOLE_WARP, value);
#else
    for (int offset = 16; offset > 0; offset /= 2)
        value = min(value, __shfl_xor_sync(WHOLE_WARP, value, offset));
    return value;
#endif
}

/* Writes to the same place in the shared memory of a block of this cluster. */
DEVICE void store_in_cluster(volatile uint64_t *own, unsigned block, uint64_t word) {
#if __CUDA_ARCH__ >= 900
    asm volatile("{ .reg .u32 to; mapa.shared::cluster.u32 to, %0, %1; "
                 "st.relaxed.cluster.shared::cluster.u64 [to], %2; }" ::"r"(
                     (unsigned)__cvta_generic_to_shared((void *)own)),
                 "r"(block), "l"(word)
                 : "memory");
#else
    (void)block;
    *own = word;
#endif
}

/* Before compute capability 9.0 a cluster is one block. */
DEVICE void sync_cluster() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
    __syncthreads();
#endif
}

DEVICE void store_word(uint64_t *to, uint64_t word) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(word) : "memory");
}

DEVICE uint64_t load_word(const uint64_t *from) {
    uint64_t word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
    return word;
}

#endif
