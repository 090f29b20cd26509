/* A stage of a minibatch program as a kernel sees it. Results are cut into square tiles, a block to
 * each, and every matrix is padded with zeros to whole tiles. */
#ifndef MARQ_CUDA_DENSE_JOB_CUH
#define MARQ_CUDA_DENSE_JOB_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/dense_cells.h"

constexpr int SIDE = 64; /* of a tile */
constexpr int PATCH = 4; /* the side of a thread's part in it */
constexpr int TILE_WARPS = SIDE * SIDE / (PATCH * PATCH * 32);
/* A warp's part of a tile. With this shape it stores whole sectors of a transpose too. */
constexpr int WARP_ROWS = 16;
constexpr int WARP_COLUMNS = 32;
constexpr int LINE_BYTES = 128;

/* How operands are stored. A plain matrix is row-major. A lined one is what wgmma reads from shared
 * memory, so that a tile arrives in one bulk copy: the first 128 bytes of every row, then the next
 * 128, with the 16-byte pieces of row r's line in the order piece ^ r % 8. */
struct Format {
    bool lined;
    int bytes;   /* of a cell: 2 is bfloat16 */
    int dropped; /* as in round_operand */
};

/* One formula finds a cell in both formats, so that kernels need not branch on them. */
struct Matrix {
    char *data;                   /* null if nothing reads it */
    unsigned row_step, line_step; /* in 16-byte pieces */
    unsigned swizzle;             /* the bits of an offset that the row's number flips */
};

/* wgmma takes TF32 only along the sum, so the lined format also keeps transposes. */
struct Operand {
    Matrix along, across;
};

/* What differs from step to step, in device memory, so that a graph can be replayed. */
struct Moment {
    int64_t step;
    Stride stride;
};

enum JobKind {
    JOB_CELLS,  /* `out` and `drawn` from the sums, by the formula */
    JOB_UPDATE, /* `parts` from the sums, and `out` from the new weights */
    JOB_SUMS,   /* only leaves the sums in `sums` */
    JOB_PUBLISH /* `out` from the weights */
};

/* One term of a job's sums. In the lined format, a row of `left` . a row of `right`. */
struct Factors {
    Matrix left, right;
    int depth;
    bool left_transposed, right_transposed; /* plain only */
};

struct Job {
    JobKind kind;
    int rows, columns; /* of the result, the extra ones included */
    int stride;        /* the padded columns */
    int first_block;
    int term_count;
    Factors terms[2];
    Operand out, drawn;
    Matrix other;
    /* Plain and unrounded, row-major. */
    void *sums, *parts[LINK_PARTS];
    bool adam;
    Formula formula;
    Stage stage;
};

/* What all stages of one step share. */
struct Step {
    Format format;
    Moment *moment;
    Dealer dealer;
    /* For each padded slot: where its row is stored, or -1; and its weight, typed as the sums. */
    int64_t *slot_rows;
    void *slot_weights;
    Score *scores; /* a sum for each warp that scores */
};

constexpr int MOST_JOBS = 4;

/* Jobs that do not depend on each other. */
struct Launch {
    int count, blocks;
    int places; /* of lined.cu's ring */
    Step step;
    Job jobs[MOST_JOBS];
};

/* STAGE_GATHER, or some of its pieces. A warp does one at a time. */
struct Gather {
    int first_piece, end_piece;
    Step step;
    Job job;
};

/* A block may take two tiles each way. */
PORTABLE int padded(int64_t count) {
    return (int)pieces(count, 2 * SIDE) * 2 * SIDE;
}

PORTABLE int tiles_along(int count) {
    return (count + SIDE - 1) / SIDE;
}

/* Gives each block `down` x `across` tiles, and returns how many there are. */
static inline int number_blocks(Launch *jobs, int down, int across) {
    jobs->blocks = 0;
    for (Job *job = jobs->jobs; job < jobs->jobs + jobs->count; job++) {
        job->first_block = jobs->blocks;
        jobs->blocks += (int)(pieces(job->rows, down * SIDE) * pieces(job->columns, across * SIDE));
    }
    return jobs->blocks;
}

/* Calls visit with a value of the type of the format's cells. Bfloat16 is its bits. */
template <typename Visit> auto with_cell(int bytes, Visit visit) {
    return bytes == 8 ? visit(double{}) : bytes == 4 ? visit(float{}) : visit(uint16_t{});
}

/* plain.cu. These take the plain format's products to cuBLAS, and the rest of either format. */
void load_plain(Gpu *gpu, Format format);
constexpr size_t BLAS_WORKSPACE = 32 << 20; /* bytes */
void multiply_plain(Gpu *gpu, Format format, const Job *job, void *workspace);
void run_finish(Gpu *gpu, Launch *jobs);
void run_gather(Gpu *gpu, const Gather *gather);

/* lined.cu: products and their finish in one kernel, on compute capability 9.0 alone. */
static inline bool offers_lined(const Gpu *gpu) {
    return gpu->capability == 90 && gpu->overlaps_launches;
}

void load_lined(Gpu *gpu, Format format);
/* With JOB_CELLS, further blocks do `gather`, which may be empty. */
void run_lined(Gpu *gpu, Launch *jobs, const Gather &gather);

/* loss.cu. STAGE_LOSS, and perhaps the STAGE_DERIVE after it. */
struct Head {
    Step step;
    Matrix in, link;
    int inputs;       /* the extra one included */
    int first_target; /* among the raw columns */
    OutputStage stage;
    Derivative derivative;
    marq_measure measure;
    const double *centre, *spread; /* as in Fit */
    Operand deltas;
    const void *sums; /* as in Job, if a product has made them; or null */
    double *scratch;  /* for more outputs than shared memory holds */
    int staged_bytes; /* of the link, in shared memory; 0 if it is too large. run_head sets it */
    bool derives;
    Job derive;
};

/* Beyond this many outputs, the sums and the way back are quicker as products of their own. */
constexpr int MOST_NARROW_OUTPUTS = 32;
void load_loss(Gpu *gpu, Format format);
int64_t head_scratch(const Gpu *gpu, int outputs, int slots); /* in doubles */
void run_head(Gpu *gpu, Head *head);

#endif
