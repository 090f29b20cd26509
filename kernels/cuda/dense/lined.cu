/* A product and its finish in one kernel. A step's products take a few microseconds each, and are
 * bound by the bytes that a multiprocessor can take in. So a block has one tile, or as many as
 * still give every multiprocessor a block.
 *
 * A group of four warps multiplies each row of tiles, while a ninth warp keeps a ring of operands
 * full. Then the eight finish the tiles in turn. */
#include "kernels/cuda/dense/finish.cuh"
#include "kernels/cuda/dense/hopper.cuh"

constexpr int GROUP_WARPS = 4;
constexpr int LINED_THREADS = 32 * (TILE_WARPS + 1);
constexpr int STRIP_BYTES = SIDE * LINE_BYTES; /* a line of each row of one tile's operand */
constexpr int MOST_PLACES = 8;
constexpr int SWIZZLE_BYTES = 8 * LINE_BYTES;
constexpr int SUMS_STRIDE = SIDE + 8; /* keeps the stores free of bank conflicts */

/* A block's DOWN x ACROSS tiles. Its shared memory has two barriers for each place of the ring, and
 * then the places. Each holds DOWN strips of the left operand and ACROSS of the right. */
template <typename Cell, int DOWN, int ACROSS> struct Block {
    static constexpr int PLACE_BYTES = (DOWN + ACROSS) * STRIP_BYTES;
    const Job &job;
    int tile_row, tile_column; /* of the first */
    unsigned barriers;
    int places, place, phase;

    METHOD unsigned left() const {
        return barriers + SWIZZLE_BYTES + place * PLACE_BYTES;
    }
    METHOD unsigned right() const {
        return left() + DOWN * STRIP_BYTES;
    }
    METHOD unsigned full() const {
        return barriers + 16 * place;
    }
    METHOD unsigned emptied() const {
        return full() + 8;
    }

    METHOD void advance() {
        bool wraps = place + 1 == places;
        place = wraps ? 0 : place + 1;
        phase ^= (int)wraps;
    }

    METHOD int lines(int term) const {
        return (int)((job.terms[term].depth * sizeof(Cell) + LINE_BYTES - 1) / LINE_BYTES);
    }

    /* They take over the ring's memory. */
    static METHOD float *sums_of(int tile) {
        return (float *)(aligned_shared_memory() + SWIZZLE_BYTES) + tile * SIDE * SUMS_STRIDE;
    }

    METHOD void open() const {
        if (threadIdx.x < 2 * MOST_PLACES) {
            barrier_init(barriers + 8 * threadIdx.x, threadIdx.x % 2 ? DOWN * GROUP_WARPS : 1);
            publish_barriers();
        }
        __syncthreads();
    }

    METHOD void fill() {
        bool wrapped = false;
#pragma unroll 1
        for (int t = 0; t < job.term_count; t++) {
            const Factors &term = job.terms[t];
            const char *lefts = term.left.data + (int64_t)tile_row * STRIP_BYTES;
            const char *rights = term.right.data + (int64_t)tile_column * STRIP_BYTES;
            unsigned left_step = kept(16 * term.left.line_step);
            unsigned right_step = kept(16 * term.right.line_step);
#pragma unroll 1
            for (int line = lines(t); line > 0; line--, lefts += left_step, rights += right_step) {
                if (wrapped)
                    barrier_wait(emptied(), phase ^ 1);
                barrier_expect(full(), PLACE_BYTES);
                bulk_copy(left(), lefts, DOWN * STRIP_BYTES, full());
                bulk_copy(right(), rights, ACROSS * STRIP_BYTES, full());
                advance();
                wrapped |= place == 0;
            }
        }
    }

    METHOD void multiply(int group) {
        float sums[32 * ACROSS] = {};
        unsigned used = 0; /* the barrier of the place before */
#pragma unroll 1
        for (int line = lines(0) + (job.term_count > 1 ? lines(1) : 0); line > 0;
             line--, advance()) {
            uint64_t lefts = lines_at(left() + group * STRIP_BYTES);
            uint64_t rights = lines_at(right());
            barrier_wait(full(), phase);
            open_group_batch();
#pragma unroll
            for (int piece = 0; piece < LINE_BYTES / 16; piece += 2)
                group_multiply<sizeof(Cell)>(sums, lefts + piece, rights + piece);
            close_group_batch();
            finish_older_group_batches();
            if (used && threadIdx.x % 32 == 0)
                barrier_arrive(used);
            used = emptied();
        }
        finish_group_batches(sums);
        sync_threads_among(32 * GROUP_WARPS * DOWN);
        unsigned lane = threadIdx.x % 32;
        unsigned own =
            (threadIdx.x / 32 % GROUP_WARPS * 16 + lane / 4) * SUMS_STRIDE + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < 16 * ACROSS; i++)
            *(float2 *)(sums_of(group * ACROSS + i / 16) + own + i % 2 * 8 * SUMS_STRIDE +
                        i % 16 / 2 * 8) = {sums[2 * i], sums[2 * i + 1]};
    }

    METHOD Corner corner(int tile) const {
        return corner_in_tile(tile_row + tile / ACROSS, tile_column + tile % ACROSS);
    }

    static METHOD Patch<float> own_sums(int tile) {
        Corner own = corner_in_tile(0, 0);
        Patch<float> sums;
        FOR_PATCH (r)
            sums.row[r] =
                *(const Four<float> *)(sums_of(tile) + (own.row + r) * SUMS_STRIDE + own.column);
        return sums;
    }
};

template <typename Cell, typename Finish, int DOWN, int ACROSS>
DEVICE void do_tiles(const Launch &launch, const Job &job) {
    unsigned number = blockIdx.x - job.first_block;
    unsigned down = (tiles_along(job.rows) + DOWN - 1) / DOWN;
    unsigned memory = kept((unsigned)__cvta_generic_to_shared(aligned_shared_memory()));
    Block<Cell, DOWN, ACROSS> block = {
        job, (int)(number % down) * DOWN, (int)(number / down) * ACROSS, memory, launch.places, 0,
        0};
    int warp = __shfl_sync(WHOLE_WARP, (int)(threadIdx.x / 32), 0);
    block.open();
    follow_previous_kernel();
    Finish finish = {};
    Finish next = {};
    if (warp == TILE_WARPS) {
        if (is_elected())
            block.fill();
    } else {
        finish.fetch(launch.step, job, block.corner(0));
        if (DOWN > 1)
            next.fetch(launch.step, job, block.corner(1));
        if (warp < DOWN * GROUP_WARPS)
            block.multiply(warp / GROUP_WARPS);
    }
    __syncthreads();
    if (warp == TILE_WARPS)
        return;
#pragma unroll 1
    for (int tile = 0; tile < DOWN * ACROSS; tile++) {
        Finish later = {};
        if (tile + 2 < DOWN * ACROSS)
            later.fetch(launch.step, job, block.corner(tile + 2));
        finish.finish(launch.step, job, block.corner(tile), block.own_sums(tile));
        finish = next;
        next = later;
    }
}

template <typename Cell>
static __global__ void __launch_bounds__(LINED_THREADS, 2)
    cells_kernel(const __grid_constant__ Launch launch, const __grid_constant__ Gather gather) {
    if (blockIdx.x < launch.blocks)
        return do_tiles<Cell, CellsFinish<Cell>, 1, 1>(launch, launch.jobs[0]);
    follow_previous_kernel();
    gather_pieces<Cell>(gather, launch.blocks);
}

template <typename Cell, int DOWN, int ACROSS>
static __global__ void __launch_bounds__(LINED_THREADS, 1)
    links_kernel(const __grid_constant__ Launch launch, const __grid_constant__ Gather) {
    do_tiles<Cell, LinkFinish<Cell>, DOWN, ACROSS>(launch, job_of_block(launch));
}

struct Form {
    int down, across;
    int most_resident;                  /* blocks on a multiprocessor */
    void (*kernels[2])(Launch, Gather); /* for floats, and for bfloat16 */
};

template <int DOWN, int ACROSS> constexpr Form links_form() {
    return Form{
        DOWN, ACROSS, 1, {links_kernel<float, DOWN, ACROSS>, links_kernel<uint16_t, DOWN, ACROSS>}};
}

constexpr Form CELLS_FORM = {1, 1, 2, {cells_kernel<float>, cells_kernel<uint16_t>}};
constexpr Form LINKS_FORMS[] = {links_form<1, 1>(), links_form<2, 1>(), links_form<2, 2>()};

void load_lined(Gpu *gpu, Format format) {
    for (const Form &form : {CELLS_FORM, LINKS_FORMS[0], LINKS_FORMS[1], LINKS_FORMS[2]})
        check(gpu, cudaFuncSetAttribute(form.kernels[format.bytes == 2],
                                        cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        (int)gpu->block_shared));
}

/* The smallest that needs no more blocks than there are multiprocessors, or else the largest. */
static const Form *choose_form(const Gpu *gpu, Launch *jobs) {
    const Form *form = jobs->jobs->kind == JOB_CELLS ? &CELLS_FORM : LINKS_FORMS;
    const Form *last = jobs->jobs->kind == JOB_CELLS ? form : &LINKS_FORMS[2];
    while (number_blocks(jobs, form->down, form->across) > gpu->processors && form < last)
        form++;
    return form;
}

void run_lined(Gpu *gpu, Launch *jobs, const Gather &gather) {
    const Form *form = choose_form(gpu, jobs);
    int64_t waves = pieces(jobs->blocks, gpu->processors);
    /* Blocks start wherever there is room. So the ring is made large enough to keep out more than a
     * multiprocessor's share of them, which would hold up the whole launch. */
    size_t room = gpu->processor_shared / smaller(waves, form->most_resident) - 2 * SWIZZLE_BYTES;
    size_t place_bytes = (size_t)(form->down + form->across) * STRIP_BYTES;
    jobs->places = (int)smaller(MOST_PLACES, (int64_t)(room / place_bytes));
    int64_t wanted = pieces(gather.end_piece - gather.first_piece, LINED_THREADS / 32);
    int64_t gathering =
        smaller(wanted, larger(waves * gpu->processors - jobs->blocks, pieces(wanted, 2)));
    launch(gpu, form->kernels[jobs->step.format.bytes == 2],
           Grid{jobs->blocks + gathering, 1, LINED_THREADS,
                SWIZZLE_BYTES + jobs->places * place_bytes},
           *jobs, gather);
}
