/* The instructions of compute capability 9.0 that lined.cu is made of. Addresses are 32-bit ones in
 * shared memory. */
#ifndef MARQ_CUDA_DENSE_HOPPER_CUH
#define MARQ_CUDA_DENSE_HOPPER_CUH

#include "kernels/cuda/instructions.cuh"

/* The swizzle goes by the address, so this is aligned to its period. */
DEVICE char *aligned_shared_memory() {
    extern __shared__ __align__(1024) char aligned_memory[];
    return aligned_memory;
}

/* Makes the compiler keep a value, and not work it out again in a loop. */
DEVICE unsigned kept(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* True in one lane. Unlike a test of the lane's number, it tells the compiler so. */
DEVICE bool is_elected() {
    int elected = 0;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

DEVICE void barrier_init(unsigned barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

/* Makes new barriers known to the copy engine. */
DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/* Arrives, and holds the phase open until that many bytes have been copied too. */
DEVICE void barrier_expect(unsigned barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

DEVICE void barrier_arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void barrier_wait(unsigned barrier, int phase) {
    asm volatile(
        "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; "
        "@!over bra again; }" ::"r"(barrier),
        "r"(phase)
        : "memory");
}

DEVICE void bulk_copy(unsigned to, const char *from, int bytes, unsigned barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier)
        : "memory");
}

/* Describes 64 swizzled lines: eight of them take 1,024 bytes. Adding 1 moves it 16 bytes on. */
DEVICE uint64_t lines_at(unsigned address) {
    return 1ULL << 62 | (1024ULL / 16) << 32 | 1 << 16 | (address & 0x3ffff) / 16;
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 4), SUMS_4((i) + 8), SUMS_4((i) + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16((i) + 16)
#define TEN(t)                                                                                     \
    ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define FIRST_30 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" TEN(1) TEN(2)
#define MULTIPLY_64(form, rest)                                                                    \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64" form " {" FIRST_30                          \
                 ",%30,%31}, %32, %33, 1, 1, 1" rest ";"                                           \
                 : SUMS_32(0)                                                                      \
                 : "l"(left), "l"(right))
#define MULTIPLY_128(form, rest)                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128" form " {" FIRST_30 TEN(3) TEN(4)           \
                     TEN(5) ",%60,%61,%62,%63}, %64, %65, 1, 1, 1" rest ";"                        \
                 : SUMS_32(0), SUMS_32(32)                                                         \
                 : "l"(left), "l"(right))

/* Four warps start to add the products of 32 bytes of 64 left lines and 2 COUNT right ones. Warp
 * w's lane 4g + t has rows 16w + g and 16w + g + 8 of columns 8j + 2t and the next, from sums[4j]
 * on. */
template <int BYTES, int COUNT>
DEVICE void group_multiply(float (&sums)[COUNT], uint64_t left, uint64_t right) {
    if constexpr (COUNT == 32 && BYTES == 2)
        MULTIPLY_64("k16.f32.bf16.bf16", ", 0, 0");
    else if constexpr (COUNT == 32)
        MULTIPLY_64("k8.f32.tf32.tf32", "");
    else if constexpr (BYTES == 2)
        MULTIPLY_128("k16.f32.bf16.bf16", ", 0, 0");
    else
        MULTIPLY_128("k8.f32.tf32.tf32", "");
}

DEVICE void open_group_batch() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void close_group_batch() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

DEVICE void finish_older_group_batches() {
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

template <int COUNT> DEVICE void finish_group_batches(float (&sums)[COUNT]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    /* The compiler must not read them any earlier. */
#pragma unroll
    for (int i = 0; i < COUNT; i += 32)
        asm volatile("" : SUMS_32(i)::"memory");
}

#endif
