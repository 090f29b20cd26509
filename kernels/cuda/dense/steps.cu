/* Turns a routine's stages into launches. */
#include <string.h>

#include "kernels/cuda/dense/engine.cuh"

/* One step of several that are being queued. */
struct Turn {
    Engine *engine;
    const Routine *routine;
    const RoutineMemory *memory;
    int index;
    Step step;
};

static Turn turn_at(Engine *engine, int routine, int index) {
    const RoutineMemory *memory = &engine->routines[routine];
    Turn turn = {engine, &engine->program->routines[routine], memory, index, memory->step};
    int64_t slots = (int64_t)index * padded(turn.routine->dealer.slots);
    turn.step.moment += index;
    turn.step.slot_rows += slots;
    turn.step.slot_weights = (char *)turn.step.slot_weights + slots * real_bytes(engine);
    return turn;
}

static Operand batch_operand(const Turn &turn, int batch) {
    if (batch == NO_BATCH)
        return Operand{};
    bool odd = batch == turn.routine->stages->out && turn.index % 2;
    return odd ? turn.memory->odd_inputs : turn.engine->batches[batch].operand;
}

static Job batch_job(const Turn &turn, const Stage *stage, int width) {
    Job job = {};
    job.kind = JOB_CELLS;
    job.rows = turn.routine->dealer.slots;
    job.columns = width + 1;
    job.stride = padded(job.columns);
    job.out = batch_operand(turn, stage->out);
    job.formula = formula_of(stage);
    job.stage = *stage;
    return job;
}

static Gather gather_of(const Turn &turn) {
    const Stage *stage = turn.routine->stages;
    Job job = batch_job(turn, stage, turn.engine->program->widths[stage->out]);
    int count = (int)(pieces(job.rows, WARP_ROWS) * pieces(job.columns, WARP_COLUMNS));
    return Gather{0, count, turn.step, job};
}

static Job product_job(const Turn &turn, const Stage *stage) {
    const Engine *engine = turn.engine;
    const Link *shape = &engine->program->links[stage->link];
    const Operand *link = &engine->links[stage->link].operand;
    Job job = batch_job(turn, stage, stage->backward ? shape->inputs : shape->outputs);
    job.term_count = 1;
    job.terms[0] =
        Factors{batch_operand(turn, stage->in).along,
                stage->backward && engine->format.lined ? link->across : link->along,
                (stage->backward ? shape->outputs : shape->inputs) + 1, false, stage->backward};
    job.drawn = batch_operand(turn, job.formula.draws ? stage->drawn : NO_BATCH);
    job.other = batch_operand(turn, stage->other).along;
    job.sums = engine->sums;
    return job;
}

static Job link_job(const Engine *engine, int l, JobKind kind) {
    const LinkMemory *link = &engine->links[l];
    Job job = {};
    job.kind = kind;
    job.rows = engine->program->links[l].outputs + 1;
    job.columns = engine->program->links[l].inputs + 1;
    job.stride = padded(job.columns);
    job.adam = engine->program->optimiser.adam;
    job.sums = link->gradient;
    memcpy((void *)job.parts, (const void *)link->parts, sizeof job.parts);
    if (engine->format.dropped)
        job.out = link->operand;
    return job;
}

static Job update_job(const Turn &turn, const Stage *stage, JobKind kind) {
    auto factor = [&](int batch) {
        Operand operand = batch_operand(turn, batch);
        return turn.step.format.lined ? operand.across : operand.along;
    };
    Job job = link_job(turn.engine, stage->link, kind);
    job.term_count = stage->term_count;
    for (int t = 0; t < stage->term_count; t++)
        job.terms[t] = Factors{factor(stage->terms[t].deltas), factor(stage->terms[t].values),
                               turn.routine->dealer.slots, true, true};
    return job;
}

static Launch launch_of(const Step &step, const Job &job) {
    Launch jobs = {};
    jobs.step = step;
    jobs.jobs[jobs.count++] = job;
    return jobs;
}

static void queue_product(const Turn &turn, const Job &job, const Gather &gather) {
    Gpu *gpu = turn.engine->gpu;
    Launch jobs = launch_of(turn.step, job);
    if (turn.step.format.lined)
        return run_lined(gpu, &jobs, gather);
    multiply_plain(gpu, turn.step.format, &job, turn.engine->blas_workspace);
    if (job.kind == JOB_CELLS)
        run_finish(gpu, &jobs);
}

static void queue_head(const Turn &turn, const Stage *loss, const Stage *derive) {
    const Engine *engine = turn.engine;
    const Fit *fit = engine->program->fit;
    const Network *network = &fit->network;
    Job product = product_job(turn, loss);
    product.kind = JOB_SUMS;
    bool wide = network->outputs > MOST_NARROW_OUTPUTS;
    if (wide)
        queue_product(turn, product, Gather{});
    Head head = {turn.step,
                 batch_operand(turn, loss->in).along,
                 engine->links[loss->link].operand.along,
                 engine->program->links[loss->link].inputs + 1,
                 network->inputs,
                 output_stage(network, PATCH, 1),
                 derivative_of(network->layer[network->depth - 1].activation),
                 fit->rules.measure,
                 fit->centre,
                 fit->spread,
                 batch_operand(turn, loss->out),
                 wide ? product.sums : nullptr,
                 turn.memory->head_scratch,
                 0,
                 derive != nullptr,
                 derive ? product_job(turn, derive) : Job{}};
    run_head(engine->gpu, &head);
}

static void order_streams(const Engine *engine, cudaStream_t first, cudaStream_t second) {
    if (check(engine->gpu, cudaEventRecord(engine->event, first)))
        check(engine->gpu, cudaStreamWaitEvent(second, engine->event));
}

/* The sum over the ranks runs beside the stages that follow. */
static void queue_gradient(const Turn &turn, const Stage *stage) {
    const Engine *engine = turn.engine;
    const Reducer *reducer = &engine->program->reducer;
    Job job = update_job(turn, stage, JOB_SUMS);
    queue_product(turn, job, Gather{});
    if (engine->exchange)
        order_streams(engine, engine->gpu->stream, engine->exchange);
    if (reducer->sum)
        reducer->sum(reducer->user, job.sums, (int64_t)job.rows * job.stride,
                     engine->format.bytes != 8,
                     engine->exchange ? engine->exchange : engine->gpu->stream);
}

/* Links share launches, since one alone may not fill the GPU. */
static void queue_updates(const Turn &turn) {
    Engine *engine = turn.engine;
    for (int s = turn.routine->stage_count - 1; s > 0;) {
        Launch jobs = {};
        jobs.step = turn.step;
        for (; s > 0 && jobs.count < MOST_JOBS; s--)
            if (turn.routine->stages[s].kind == STAGE_UPDATE)
                jobs.jobs[jobs.count++] = update_job(turn, &turn.routine->stages[s], JOB_UPDATE);
        if (jobs.count > 0 && engine->exchange)
            order_streams(engine, engine->exchange, engine->gpu->stream);
        if (jobs.count > 0 && jobs.jobs->sums)
            run_finish(engine->gpu, &jobs);
        else if (jobs.count > 0)
            run_lined(engine->gpu, &jobs, Gather{});
    }
}

/* Whether the stage is a JOB_CELLS with a launch of its own. */
static bool is_product(const Turn &turn, const Stage *stage) {
    return stage->kind != STAGE_GATHER && stage->kind != STAGE_LOSS &&
           stage->kind != STAGE_UPDATE && stage != turn.memory->derive_in_head;
}

/* Lined products leave some multiprocessors idle, so each gathers a share of `next`, which may be
 * null. Returns whether they did. */
static bool queue_stages(const Turn &turn, const Gather *next) {
    const Stage *stages = turn.routine->stages;
    const Stage *end = stages + turn.routine->stage_count;
    int products = 0;
    for (const Stage *stage = stages; stage < end; stage++)
        products += is_product(turn, stage);
    Gather share = next ? *next : Gather{};
    int64_t all_pieces = share.end_piece;
    int64_t each = pieces(all_pieces, larger(products, 1));
    share.end_piece = 0;
    for (const Stage *stage = stages; stage < end; stage++) {
        if (stage->kind == STAGE_LOSS)
            queue_head(turn, stage, turn.memory->derive_in_head);
        if (stage->kind == STAGE_UPDATE && turn.engine->links[stage->link].gradient)
            queue_gradient(turn, stage);
        if (!is_product(turn, stage))
            continue;
        share.first_piece = share.end_piece;
        share.end_piece = (int)smaller(all_pieces, share.first_piece + each);
        queue_product(turn, product_job(turn, stage), share);
    }
    return next && products > 0 && turn.step.format.lined;
}

void queue_steps(Engine *engine, int routine, int count) {
    bool gathered = false;
    for (int index = 0; index < count; index++) {
        Turn turn = turn_at(engine, routine, index);
        Gather own = gather_of(turn);
        Gather next = gather_of(turn_at(engine, routine, index + 1));
        if (!gathered)
            run_gather(engine->gpu, &own);
        gathered = queue_stages(turn, index + 1 < count ? &next : nullptr);
        queue_updates(turn);
    }
}

void queue_publish(Engine *engine, int link) {
    Step step = {};
    step.format = engine->format;
    Launch jobs = launch_of(step, link_job(engine, link, JOB_PUBLISH));
    run_finish(engine->gpu, &jobs);
}
