/* J'J as the pair products of pairs.h, a chunk of rows at a time.
 *
 * The parts form a grid. Each group of rows adds to its own copy of the matrix, so there are only
 * as many groups as memory and the final addition allow. Within a group each part takes a slice
 * of every block, and works out the rows' factors for itself, so that no part waits for another. */
#include <string.h>

#include "kernels/cpu/matrices.h"
#include "kernels/cpu/passes.h"

enum {
    MOST_CHUNK_ROWS = 192,
    CHUNK_FACTORS = 1 << 19, /* numbers in a chunk's factors, unless one panel has more */
    ALL_COPIES = 1 << 23,    /* numbers in the copies of the matrix */
    STRIP = 12,              /* pairs that are formed together for the first cache */
    SHEET = 192,             /* and for the second */
    COPY_WORK = 40           /* of clearing and adding an entry, in multiply-adds */
};

typedef struct {
    const Crew *crew;
    const Fit *fit;
    const PairBlock *blocks;
    Split split;
    int groups, slices;
    int chunk_rows;
    int64_t entries, copy_step;
    /* Within a part's scratch, after its tile. */
    int64_t factors_at, sheet_at, strip_at, gathered_at, step;
} Normal;

static void choose_grid(Normal *normal, int64_t rows, int threads) {
    double entries = (double)normal->entries;
    double factors = row_work(&normal->fit->network, PASS_FACTORS);
    normal->split = split_work(threads, (double)rows * (entries + factors), threads);
    int parts = normal->split.parts;
    double best = INFINITY;
    for (int groups = 1; groups <= parts && (groups - 1) * entries <= ALL_COPIES; groups++) {
        int slices = parts / groups;
        double share = (double)part_start(rows, 1, groups);
        double work =
            share * (factors + entries / slices) + COPY_WORK * entries * (groups - 1) / parts;
        if (work < best) {
            best = work;
            normal->groups = groups;
            normal->slices = slices;
        }
    }
    normal->split.parts = normal->groups * normal->slices;
}

/* A sample's rows are too scattered to be read through a pager's mapping. */
static bool gathers(const Fit *fit) {
    return fit->system == SYSTEM_SAMPLED && fit->train.pager;
}

static Normal plan_normal(const Fit *fit, int threads) {
    int64_t rows = fit->system == SYSTEM_SAMPLED ? fit->sample_capacity : fit->train.count;
    int64_t features = factor_features(&fit->network);
    Normal normal = {.fit = fit, .groups = 1, .slices = 1, .entries = matrix_entries(fit)};
    choose_grid(&normal, rows, threads);
    int64_t panels = smaller(CHUNK_FACTORS / features, MOST_CHUNK_ROWS) / PANEL;
    normal.chunk_rows =
        PANEL * (int)larger(1, smaller(panels, pieces(rows, normal.groups * PANEL)));
    int64_t stride = stride_for(normal.chunk_rows);
    normal.copy_step = round_up(normal.entries, LINE);
    normal.factors_at = tile_size(fit);
    normal.sheet_at = normal.factors_at + features * stride;
    normal.strip_at = normal.sheet_at + SHEET * stride;
    normal.gathered_at = normal.strip_at + STRIP * stride;
    int64_t width = gathers(fit) ? fit->network.inputs + fit->network.outputs : 0;
    normal.step = normal.gathered_at + normal.chunk_rows * width;
    return normal;
}

/* The copies come after the parts' scratch. */
static int64_t copy_at(const Normal *normal, int group) {
    return normal->split.parts * normal->step + (group - 1) * normal->copy_step;
}

Needs normal_needs(const Fit *fit, int threads) {
    Normal normal = plan_normal(fit, threads);
    return (Needs){normal.split.parts, copy_at(&normal, normal.groups)};
}

/* Some of the pairs of one side of a block, and the run of them that was last formed. */
typedef struct {
    int64_t first, end;
    PairRun run;
} Range;

typedef struct {
    Range deltas, inputs;
    double *sum; /* the whole block's */
} Slice;

/* One part's view of the work. */
typedef struct {
    const Normal *normal;
    int slice;
    double *scratch, *matrix;
    int rows; /* of the chunk in its factors, padding included */
} Part;

static Range whole_range(const Part *part, const PairSide *side, int terms) {
    const Normal *normal = part->normal;
    int stride = stride_for(normal->chunk_rows);
    PairRun run = {.from = part->scratch + normal->factors_at,
                   .side = side,
                   .terms = terms,
                   .term_step = (int64_t)factor_stride(&normal->fit->network) * stride,
                   .rows = part->rows,
                   .stride = stride};
    return (Range){0, side->count, run};
}

/* The longer side is the one that is cut. */
static Slice slice_of(const Part *part, const PairBlock *block) {
    Slice slice = {whole_range(part, &block->deltas, part->normal->fit->network.outputs),
                   whole_range(part, &block->inputs, 1), part->matrix + block->offset};
    Range *cut = slice.deltas.end > slice.inputs.end ? &slice.deltas : &slice.inputs;
    cut->first = share_start(cut->end, part->slice, part->normal->slices);
    cut->end = share_start(cut->end, part->slice + 1, part->normal->slices);
    return slice;
}

static int64_t length_of(const Range *range) {
    return range->end - range->first;
}

static double *slice_entry(const Slice *slice, int64_t deltas, int64_t inputs) {
    return slice->sum + deltas * slice->inputs.run.side->count + inputs;
}

static void clear_slice(Slice slice) {
    for (int64_t u = slice.deltas.first; u < slice.deltas.end; u++)
        memset(slice_entry(&slice, u, slice.inputs.first), 0,
               (size_t)length_of(&slice.inputs) * sizeof(double));
}

static void form(const Kernels *kernels, Range *range, int64_t first, int most, double *out) {
    range->run.first = first;
    range->run.count = (int)smaller(most, range->end - first);
    range->run.out = out;
    kernels->pairs(&range->run);
}

static void add_formed(const Kernels *kernels, const Slice *slice) {
    const PairRun *deltas = &slice->deltas.run;
    const PairRun *inputs = &slice->inputs.run;
    kernels->dots(&(Dots){slice_entry(slice, deltas->first, inputs->first), inputs->side->count,
                          deltas->out, inputs->out, deltas->count, inputs->count, deltas->rows,
                          deltas->stride});
}

/* One side is formed once, in sheets. The other passes each sheet in strips, and is formed anew
 * for each. So the sheets are the shorter side, or the one whose pairs sum over outputs. */
static void add_slice(const Part *part, Slice slice) {
    const Kernels *kernels = part->normal->crew->kernels;
    bool by_deltas = length_of(&slice.deltas) < length_of(&slice.inputs) ||
                     (slice.deltas.run.terms > 1 && length_of(&slice.inputs) > SHEET);
    Range *sheets = by_deltas ? &slice.deltas : &slice.inputs;
    Range *strips = by_deltas ? &slice.inputs : &slice.deltas;
    for (int64_t sheet = sheets->first; sheet < sheets->end; sheet += SHEET) {
        if (sheet > sheets->first && crew_gives_up(part->normal->crew))
            return;
        form(kernels, sheets, sheet, SHEET, part->scratch + part->normal->sheet_at);
        for (int64_t strip = strips->first; strip < strips->end; strip += STRIP) {
            form(kernels, strips, strip, STRIP, part->scratch + part->normal->strip_at);
            add_formed(kernels, &slice);
        }
    }
}

static void gather_chunk(const Part *part, Stretch *chunk) {
    const Fit *fit = chunk->fit;
    int64_t count = chunk->end - chunk->first;
    Pick picks[MOST_CHUNK_ROWS];
    for (int64_t i = 0; i < count; i++)
        picks[i] = (Pick){fit->sample_rows[chunk->first + i], i};
    Gathered to = {fit->network.inputs, fit->network.outputs,
                   .inputs = part->scratch + part->normal->gathered_at};
    to.targets = to.inputs + count * to.input_count;
    rows_gather(&fit->train, picks, count, to);
    chunk->selection = select_all((Rows){.count = count,
                                         .inputs = to.inputs,
                                         .targets = to.targets,
                                         .weights = fit->sample_weights + chunk->first,
                                         .raw = fit->train.raw});
    chunk->first = 0;
    chunk->end = count;
}

static void add_chunk(Part *part, Stretch chunk) {
    const Normal *normal = part->normal;
    if (gathers(normal->fit))
        gather_chunk(part, &chunk);
    part->rows = (int)round_up(chunk.end - chunk.first, PANEL);
    normal->crew->kernels->pass(&chunk);
    for (int b = 0, blocks = pair_block_count(normal->fit); b < blocks; b++)
        add_slice(part, slice_of(part, &normal->blocks[b]));
}

/* Leaves the rows before `end` once they make a leg, and returns the first that it has not left. */
static int64_t move_on(const Fit *fit, int64_t first, int64_t end) {
    if (!fit->train.pager || gathers(fit) || end - first < fit->train.pager->leg_rows)
        return first;
    rows_move_on(&fit->train, first, end);
    return end;
}

static void run_part(void *job, int index) {
    const Normal *normal = job;
    const Fit *fit = normal->fit;
    int group = index / normal->slices;
    Part part = {.normal = normal,
                 .slice = index % normal->slices,
                 .scratch = normal->crew->scratch + index * normal->step,
                 .matrix = group ? normal->crew->scratch + copy_at(normal, group) : fit->matrix};
    int blocks = pair_block_count(fit);
    for (int b = 0; b < blocks; b++)
        clear_slice(slice_of(&part, &normal->blocks[b]));
    Stretch chunk = stretch_of(fit, PASS_FACTORS, matrix_rows(fit, fit->state), group,
                               normal->groups, part.scratch);
    chunk.factors =
        (Factors){part.scratch + normal->factors_at, stride_for(normal->chunk_rows), PANEL};
    for (int64_t end = chunk.end, held = chunk.first;
         chunk.first < end && !crew_gives_up(normal->crew); chunk.first = chunk.end) {
        chunk.end = smaller(end, chunk.first + normal->chunk_rows);
        add_chunk(&part, chunk);
        held = move_on(fit, held, chunk.end);
    }
}

void normal_matrix(const Crew *crew, const Fit *fit, const PairBlock *blocks) {
    Normal normal = plan_normal(fit, crew->threads);
    normal.crew = crew;
    normal.blocks = blocks;
    crew_run(crew, normal.split, run_part, &normal);
    crew_add(crew, fit->matrix, crew->scratch + copy_at(&normal, 1), normal.groups - 1,
             normal.copy_step, normal.entries);
}
