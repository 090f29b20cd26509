/* Chooses a program's format, and takes memory for just the operands that its stages read. */
#include <stdlib.h>

#include "kernels/cuda/dense/engine.cuh"

/* Beyond these, cuBLAS's larger tiles and split sums gain more than a fused finish does. */
constexpr int MOST_LINED_SLOTS = 4096;
constexpr double MOST_LINED_WORK = 4e9;

/* Recording takes some microseconds for each stage of each step. */
constexpr int MOST_RECORDED_STAGES = 1024;

static Format choose_format(Gpu *gpu, const Program *program) {
    int dropped = dropped_bits(program->precision);
    int slots = program->routines[ROUTINE_TRAIN].dealer.slots;
    bool lined = dropped && slots <= MOST_LINED_SLOTS && offers_lined(gpu);
    for (int l = 0; l < program->link_count; l++)
        lined &= (double)link_cells(&program->links[l]) * slots <= MOST_LINED_WORK;
    /* Older cards cannot multiply bfloat16, so there the rounded values stay floats. */
    bool halved = program->precision == MARQ_BFLOAT16 && gpu->architecture >= 80;
    return Format{lined, program->precision == MARQ_FLOAT64 ? 8 : halved ? 2 : 4, dropped};
}

static const Stage *derive_in_head(const Program *program, const Routine *routine,
                                   const Stage *loss) {
    if (loss->kind != STAGE_LOSS || program->links[loss->link].outputs > MOST_NARROW_OUTPUTS)
        return nullptr;
    for (const Stage *stage = loss; stage < routine->stages + routine->stage_count; stage++)
        if (stage->kind == STAGE_DERIVE && stage->backward && stage->link == loss->link &&
            stage->in == loss->out)
            return stage;
    return nullptr;
}

static void note_reads(Engine *engine, const Stage *stage, bool in_head) {
    bool lined = engine->format.lined;
    LinkMemory *link = &engine->links[stage->link];
    if (stage->kind == STAGE_UPDATE) {
        link->updated = true;
        for (int t = 0; t < 2 * stage->term_count; t++) {
            const Term *term = &stage->terms[t / 2];
            BatchMemory *batch = &engine->batches[t % 2 ? term->values : term->deltas];
            (lined ? batch->across : batch->along) = true;
        }
        return;
    }
    engine->batches[stage->in].along |= !in_head;
    if (stage->kind != STAGE_LOSS && stage->other != NO_BATCH)
        engine->batches[stage->other].along = true;
    (lined && stage->backward && !in_head ? link->across : link->along) = true;
}

static void note_uses(Engine *engine, int r) {
    const Routine *routine = &engine->program->routines[r];
    const Stage *&in_head = engine->routines[r].derive_in_head;
    for (const Stage *stage = routine->stages; stage < routine->stages + routine->stage_count;
         stage++) {
        for (int batch = 0; batch < engine->program->batch_count; batch++)
            if (stage_writes(stage, batch))
                engine->batches[batch].slots = routine->dealer.slots;
        if (stage->kind != STAGE_GATHER)
            note_reads(engine, stage, stage == in_head);
        if (stage->kind == STAGE_LOSS)
            in_head = derive_in_head(engine->program, routine, stage);
    }
}

static Matrix supply_matrix(Supply *supply, Format format, bool wanted, int rows, int columns) {
    int64_t cells = (int64_t)padded(rows) * padded(columns);
    char *data = wanted ? (char *)supply_take(supply, cells, format.bytes) : nullptr;
    const unsigned line = LINE_BYTES / 16;
    if (format.lined)
        return Matrix{data, line, line * padded(rows), line - 1};
    return Matrix{data, (unsigned)(padded(columns) * format.bytes / 16), line, 0};
}

static void supply_link(Supply *supply, const Engine *engine, const Link *shape, LinkMemory *link) {
    const Program *program = engine->program;
    Format format = engine->format;
    int rows = shape->outputs + 1;
    int columns = shape->inputs + 1;
    for (int part = 0; part < LINK_PARTS; part++)
        link->parts[part] = supply_take(supply, link_cells(shape), real_bytes(engine));
    if (link->updated && (!format.lined || program->reducer.sum))
        link->gradient = supply_take(supply, link_cells(shape), real_bytes(engine));
    link->operand.along =
        supply_matrix(supply, format, link->along && format.dropped, rows, columns);
    link->operand.across = supply_matrix(supply, format, link->across, columns, rows);
    if (!format.dropped)
        link->operand.along.data = (char *)link->parts[LINK_WEIGHTS];
}

static Operand supply_batch(Supply *supply, const Engine *engine, int b) {
    const BatchMemory *batch = &engine->batches[b];
    int columns = engine->program->widths[b] + 1;
    return Operand{supply_matrix(supply, engine->format, batch->along, batch->slots, columns),
                   supply_matrix(supply, engine->format, batch->across, columns, batch->slots)};
}

/* Returns the cells of the largest. */
static int64_t supply_batches(Supply *supply, Engine *engine) {
    int64_t most = 0;
    for (int b = 0; b < engine->program->batch_count; b++) {
        BatchMemory *batch = &engine->batches[b];
        batch->operand = supply_batch(supply, engine, b);
        most = larger(most, (int64_t)padded(batch->slots) * padded(engine->program->widths[b] + 1));
    }
    return most;
}

static void supply_routine(Supply *supply, Engine *engine, int r, int64_t most_cells) {
    const Program *program = engine->program;
    const Routine *routine = &program->routines[r];
    RoutineMemory *memory = &engine->routines[r];
    int slots = padded(routine->dealer.slots);
    int inputs = routine->stages->out;
    memory->score_count = larger(slots, most_cells / (SIDE * SIDE) * TILE_WARPS);
    while (memory->graph_count < GRAPHS &&
           1 << memory->graph_count <=
               larger(1, smaller(routine->dealer.epoch_steps,
                                 MOST_RECORDED_STAGES / routine->stage_count)))
        memory->graph_count++;
    int64_t moments = 1 << (memory->graph_count - 1);
    memory->step = Step{engine->format,
                        (Moment *)supply_take(supply, moments, sizeof(Moment)),
                        routine->dealer,
                        (int64_t *)supply_take(supply, moments * slots, sizeof(int64_t)),
                        supply_take(supply, moments * slots, real_bytes(engine)),
                        (Score *)supply_take(supply, memory->score_count, sizeof(Score))};
    memory->odd_inputs = engine->format.lined ? supply_batch(supply, engine, inputs)
                                              : engine->batches[inputs].operand;
    for (const Stage *stage = routine->stages; stage < routine->stages + routine->stage_count;
         stage++)
        if (int64_t size =
                stage->kind == STAGE_LOSS
                    ? head_scratch(engine->gpu, program->links[stage->link].outputs, slots)
                    : 0)
            memory->head_scratch = supply_vector(supply, size);
}

Engine *plan_engine(Gpu *gpu, const Program *program, Supply *supply) {
    auto *engine = (Engine *)calloc(1, sizeof(Engine) + program->batch_count * sizeof(BatchMemory) +
                                           program->link_count * sizeof(LinkMemory));
    if (!check_host_memory(gpu, engine) && !engine)
        return nullptr;
    engine->gpu = gpu;
    engine->program = program;
    engine->format = choose_format(gpu, program);
    engine->batches = (BatchMemory *)(engine + 1);
    engine->links = (LinkMemory *)(engine->batches + program->batch_count);
    for (int r = 0; r < ROUTINES; r++)
        note_uses(engine, r);
    for (int l = 0; l < program->link_count; l++)
        supply_link(supply, engine, &program->links[l], &engine->links[l]);
    int outputs = program->links[program->link_count - 1].outputs;
    int64_t most_cells = supply_batches(supply, engine);
    for (const Routine &routine : program->routines)
        most_cells =
            larger(most_cells, (int64_t)padded(routine.dealer.slots) * padded(outputs + 1));
    engine->largest_bytes = most_cells * (int64_t)real_bytes(engine);
    for (int r = 0; r < ROUTINES; r++)
        if (program->routines[r].stage_count)
            supply_routine(supply, engine, r, most_cells);
    if (!engine->format.lined || outputs > MOST_NARROW_OUTPUTS)
        engine->sums = supply_take(supply, most_cells, real_bytes(engine));
    if (!engine->format.lined)
        engine->blas_workspace = supply_take(supply, BLAS_WORKSPACE, 1);
    return engine;
}
