/* The instructions that CUDA C++ has no words for, with stand-ins for cards that lack them. */
#ifndef MARQ_CUDA_INSTRUCTIONS_CUH
#define MARQ_CUDA_INSTRUCTIONS_CUH

#include <stdint.h>

#define DEVICE static __device__ __forceinline__

constexpr unsigned WHOLE_WARP = 0xffffffffU;

/* A warp adds (16 x 4) (4 x 8) to a 16 x 8 matrix. With g = lane / 4 and t = lane % 4, a lane has
 * A[g][t] and A[g + 8][t], B[t][g], and c = {C[g][2t], C[g][2t + 1], C[g + 8][2t], C[g + 8][2t +
 * 1]}. */
DEVICE void warp_multiply(double (&c)[4], double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(upper), "d"(lower), "d"(b));
#elif __CUDA_ARCH__ >= 800
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(c[2 * half]), "+d"(c[2 * half + 1])
            : "d"(half ? lower : upper), "d"(b));
#else
    int first = 8 * (threadIdx.x % 4);
#pragma unroll 1
    for (int k = 0; k < 4; k++) {
        double a[2] = {__shfl_sync(WHOLE_WARP, upper, k, 4), __shfl_sync(WHOLE_WARP, lower, k, 4)};
        double row[2] = {__shfl_sync(WHOLE_WARP, b, first + k),
                         __shfl_sync(WHOLE_WARP, b, first + 4 + k)};
        for (int i = 0; i < 4; i++)
            c[i] += a[i / 2] * row[i % 2];
    }
#endif
}

/* Two such products, of the operands' x and of their y. */
DEVICE void warp_multiply(double (&c)[4], double2 upper, double2 lower, double2 b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(upper.x), "d"(lower.x), "d"(upper.y), "d"(lower.y), "d"(b.x), "d"(b.y));
#else
    warp_multiply(c, upper.x, lower.x, b.x);
    warp_multiply(c, upper.y, lower.y, b.y);
#endif
}

/* Every kernel calls this before it touches what others write. From compute capability 9.0 a kernel
 * is launched while the one before still runs, which hides the launch, and waits here for that
 * one's results. */
DEVICE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* NaN unless x is positive and normal. It has no branch, since it is on a critical path. */
DEVICE double reciprocal_root(double x) {
    double guess;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
    double miss = 1 - x * guess * guess;
    return guess + guess * miss * (0.5 + 0.375 * miss);
}

/* Copies a number from global memory, or 0 unless `wanted`. It has arrived after finish_copies. */
DEVICE void start_copy(double *to, const double *from, bool wanted) {
#if __CUDA_ARCH__ >= 800
    if (__isShared(to)) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(
                         (unsigned)__cvta_generic_to_shared(to)),
                     "l"(from), "r"(wanted ? 8 : 0)
                     : "memory");
        return;
    }
#endif
    *to = wanted ? __ldg(from) : 0;
}

DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* From global to shared memory, as part of a batch; zeros unless `wanted`. */
DEVICE void start_wide_copy(double2 *to, const double2 *from, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (unsigned)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
#else
    *to = wanted ? *from : double2{0, 0};
#endif
}

DEVICE void close_copy_batch() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of the thread's batches but the last. */
DEVICE void finish_older_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group 1;" ::: "memory");
#endif
}

/* Over each run of `lanes` lanes; all of them get the same bits. */
DEVICE double warp_sum(double value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

/* Unlike __syncthreads, this may be reached at different places, and by only some of the warps. */
DEVICE void sync_threads_among(int threads) {
    asm volatile("barrier.sync 1, %0;" ::"r"(threads) : "memory");
}

/* Adds to global memory without a branch, and without waiting for the old value. */
DEVICE void add_if(bool condition, double *sum, double value) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p red.global.add.f64 [%1], %2; }" ::"r"(
                     (int)condition),
                 "l"(sum), "d"(value));
}

/* Into the multiprocessor's cache. */
DEVICE void prefetch(const void *global) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(global));
}

/* For what will not be read again soon, so that caches let it go first. */
DEVICE double load_once(const double *global) {
    double value;
    asm volatile("ld.global.cs.f64 %0, [%1];" : "=d"(value) : "l"(global));
    return value;
}

DEVICE void store_release(unsigned *flag, unsigned value) {
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

DEVICE unsigned load_acquire(const unsigned *flag) {
    unsigned value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
    return value;
}

/* Each of the two words is atomic, and bypasses the multiprocessor's cache. */
DEVICE void store_words(ulonglong2 *to, ulonglong2 words) {
    asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1,%2};" ::"l"(to), "l"(words.x), "l"(words.y)
                 : "memory");
}

DEVICE ulonglong2 load_words(const ulonglong2 *from) {
    ulonglong2 words;
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0,%1}, [%2];"
                 : "=l"(words.x), "=l"(words.y)
                 : "l"(from)
                 : "memory");
    return words;
}

/* Hides where a value came from, so that the compiler keeps no others derived from it. */
template <typename Type> DEVICE Type *opaque(Type *pointer) {
    asm volatile("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

/* threadIdx.x, but the compiler hoists nothing that is computed from it out of the loops around,
 * which in a long kernel costs more in spilled registers than it saves. */
DEVICE unsigned thread_index() {
    unsigned index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    __builtin_assume(index < 1024);
    return index;
}

DEVICE double *dynamic_shared_memory() {
    extern __shared__ double2 memory[];
    return (double *)memory;
}

#endif
