#include "kernels/cpu/dense_plan.h"

static Panels panels_shaped(const DensePlan *plan, int rows, int width) {
    int pitch = (int)smaller(plan->side, round_up(width + 1, STRIP));
    return (Panels){NULL, rows, width + 1, pitch, (int64_t)rows * pitch};
}

/* Transposition goes by whole squares. */
static Panels link_shaped(const DensePlan *plan, int inputs, int outputs) {
    Panels matrix = panels_shaped(plan, inputs + 1, outputs);
    matrix.panel_step = round_up(matrix.rows, STRIP) * matrix.pitch;
    return matrix;
}

size_t panels_bytes(const DensePlan *plan, const Panels *matrix) {
    return (size_t)(pieces(matrix->columns, plan->side) * matrix->panel_step * plan->real_bytes);
}

static Panels take_panels(const DensePlan *plan, Panels shape, Supply *supply) {
    shape.cells = supply_take(supply, 1, panels_bytes(plan, &shape));
    return shape;
}

static bool goes_backward(const Program *program, int link) {
    for (const Routine *routine = program->routines; routine < program->routines + ROUTINES;
         routine++)
        for (const Stage *stage = routine->stages; stage < routine->stages + routine->stage_count;
             stage++)
            if (stage->kind != STAGE_GATHER && stage->link == link && stage->backward)
                return true;
    return false;
}

static StoredLink take_link(const DensePlan *plan, int index, Supply *supply) {
    const Program *program = plan->program;
    Link size = program->links[index];
    Panels shape = link_shaped(plan, size.inputs, size.outputs);
    StoredLink link = {0};
    for (LinkPart part = 0; part < LINK_PARTS; part++)
        link.parts[part] = take_panels(plan, shape, supply);
    link.forward = dropped_bits(program->precision) ? take_panels(plan, shape, supply)
                                                    : link.parts[LINK_WEIGHTS];
    if (goes_backward(program, index))
        link.backward = take_panels(plan, link_shaped(plan, size.outputs, size.inputs), supply);
    return link;
}

/* One after another, so that a single sum takes them all. */
static void take_gradients(DensePlan *plan, Supply *supply) {
    const Routine *routine = &plan->program->routines[ROUTINE_TRAIN];
    double before = supply->bytes;
    plan->gradient = supply_take(supply, 0, 1);
    for (int s = 0; s < routine->stage_count; s++) {
        const Stage *stage = &routine->stages[s];
        if (stage->kind != STAGE_UPDATE)
            continue;
        Link size = plan->program->links[stage->link];
        Panels gradient = take_panels(plan, link_shaped(plan, size.inputs, size.outputs), supply);
        if (plan->links)
            plan->links[stage->link].gradient = gradient;
    }
    plan->gradient_count = (int64_t)(supply->bytes - before) / plan->real_bytes;
}

/* The last of the routine's stages to write the batch, or NULL. */
static const Stage *writer_of(const Routine *routine, int batch) {
    for (int s = routine->stage_count - 1; s >= 0; s--)
        if (stage_writes(&routine->stages[s], batch))
            return &routine->stages[s];
    return NULL;
}

static Panels batch_named(const DensePlan *plan, int batch) {
    return batch == NO_BATCH ? (Panels){0} : plan->batches[batch];
}

Chore link_chore(const DensePlan *plan, int link, ChoreKind kind) {
    Link size = plan->program->links[link];
    return (Chore){.kind = kind,
                   .program = plan->program,
                   .rows = size.inputs + 1,
                   .columns = size.outputs + 1,
                   .link = &plan->links[link]};
}

/* The deltas' extra column is 0 unless they are a layer's values, as in contrastive divergence. */
static Chore update_chore(const DensePlan *plan, const Routine *routine, const Stage *stage) {
    Chore chore = link_chore(plan, stage->link, CHORE_UPDATE);
    chore.stage = stage;
    chore.term_count = stage->term_count;
    chore.summed = chore.columns - 1;
    for (int t = 0; t < stage->term_count; t++) {
        chore.left[t] = plan->batches[stage->terms[t].values];
        chore.right[t] = plan->batches[stage->terms[t].deltas];
        if (writer_of(routine, stage->terms[t].deltas)->kind <= STAGE_ACTIVATE)
            chore.summed = chore.columns;
    }
    return chore;
}

static Chore batch_chore(const DensePlan *plan, const Routine *routine, const Stage *stage) {
    Chore chore = {.kind = CHORE_GATHER,
                   .program = plan->program,
                   .dealer = &routine->dealer,
                   .stage = stage,
                   .slots = plan->slots,
                   .rows = routine->dealer.slots,
                   .out = batch_named(plan, stage->out)};
    chore.columns = chore.out.columns;
    if (stage->kind == STAGE_GATHER)
        return chore;
    const StoredLink *link = &plan->links[stage->link];
    chore.kind = CHORE_FINISH;
    chore.term_count = 1;
    chore.left[0] = plan->batches[stage->in];
    chore.right[0] = stage->backward ? link->backward : link->forward;
    chore.columns = chore.right[0].columns;
    chore.summed = chore.columns - 1;
    if (stage->kind != STAGE_LOSS)
        chore.other = batch_named(plan, stage->other);
    if (stage->kind == STAGE_ACTIVATE)
        chore.drawn = batch_named(plan, stage->drawn);
    return chore;
}

/* Leaves the chore only its product, and returns the rest of it as one of the given kind. */
static Chore split_off(Chore *chore, Panels sums, ChoreKind kind) {
    chore->kind = CHORE_SUMS;
    chore->sums = sums;
    Chore rest = *chore;
    rest.kind = kind;
    rest.term_count = 0;
    return rest;
}

static void list_batch_chores(const DensePlan *plan, const Routine *routine, Agenda *agenda) {
    for (int s = 0; s < routine->stage_count; s++) {
        const Stage *stage = &routine->stages[s];
        if (stage->kind == STAGE_UPDATE)
            continue;
        Chore *chore = &agenda->chores[agenda->count++];
        *chore = batch_chore(plan, routine, stage);
        if (stage->kind == STAGE_LOSS)
            agenda->chores[agenda->count++] = split_off(chore, plan->last_sums, CHORE_LOSS);
    }
}

static void list_updates(const DensePlan *plan, const Routine *routine, Agenda *agenda) {
    int first = agenda->count;
    for (int s = 0; s < routine->stage_count; s++)
        if (routine->stages[s].kind == STAGE_UPDATE)
            agenda->chores[agenda->count++] = update_chore(plan, routine, &routine->stages[s]);
    int updates = agenda->count - first;
    agenda->reduced_from = plan->gradient ? agenda->count : -1;
    for (Chore *chore = agenda->chores + first; plan->gradient && updates--; chore++)
        agenda->chores[agenda->count++] = split_off(chore, chore->link->gradient, CHORE_UPDATE);
}

/* No stage makes more than two chores. */
static Agenda take_agenda(const DensePlan *plan, const Routine *routine, Supply *supply) {
    Agenda agenda = {.chores = supply_take(supply, 2 * routine->stage_count, sizeof(Chore))};
    const Dealer *dealer = &routine->dealer;
    PlacedBlock *placed =
        supply_take(supply, dealer->slots * (dealer->window_rows / BLOCK_ROWS), sizeof *placed);
    if (agenda.chores && plan->batches) {
        list_batch_chores(plan, routine, &agenda);
        list_updates(plan, routine, &agenda);
    }
    for (int c = 0; c < agenda.count; c++)
        agenda.chores[c].placed = placed;
    return agenda;
}

static void take_batches(DensePlan *plan, Supply *supply) {
    const Program *program = plan->program;
    for (int b = 0; b < program->batch_count; b++) {
        const Routine *routine = &program->routines[ROUTINE_TRAIN];
        if (!writer_of(routine, b))
            routine = &program->routines[ROUTINE_VALIDATE];
        Panels batch = take_panels(
            plan, panels_shaped(plan, routine->dealer.slots, program->widths[b]), supply);
        if (plan->batches)
            plan->batches[b] = batch;
    }
}

/* What the routines use in turn. */
static void take_scratch(DensePlan *plan, int threads, Supply *supply) {
    const Program *program = plan->program;
    int slots = 1;
    for (int r = 0; r < ROUTINES; r++)
        slots = (int)larger(slots, program->routines[r].dealer.slots);
    int64_t width = 0;
    for (int l = 0; l < program->link_count; l++)
        width = larger(width, larger(program->links[l].inputs, program->links[l].outputs));
    int outputs = program->fit->network.outputs;
    plan->slots = supply_take(supply, slots, sizeof(Slot));
    plan->last_sums = take_panels(plan, panels_shaped(plan, slots, outputs), supply);
    plan->scores = supply_take(supply, pieces(slots, plan->side) * pieces(width + 1, plan->side),
                               sizeof(Score));
    plan->scratch_step = (int64_t)outputs * 2 * ABREAST;
    plan->scratch = supply_vector(supply, threads * plan->scratch_step);
}

/* With a supply that only counts, every pointer is NULL. */
static DensePlan lay_out(const Program *program, int threads, Supply *supply) {
    int real_bytes = program->precision == MARQ_FLOAT64 ? sizeof(double) : sizeof(float);
    DensePlan plan = {
        .program = program, .real_bytes = real_bytes, .side = SIDE_BYTES / real_bytes};
    plan.links = supply_take(supply, program->link_count, sizeof(StoredLink));
    plan.batches = supply_take(supply, program->batch_count, sizeof(Panels));
    for (int l = 0; l < program->link_count; l++) {
        StoredLink link = take_link(&plan, l, supply);
        if (plan.links)
            plan.links[l] = link;
    }
    if (program->reducer.sum)
        take_gradients(&plan, supply);
    take_batches(&plan, supply);
    take_scratch(&plan, threads, supply);
    for (int r = 0; r < ROUTINES; r++)
        plan.agendas[r] = take_agenda(&plan, &program->routines[r], supply);
    return plan;
}

double dense_plan_bytes(const Program *program, int threads) {
    Supply supply = {0};
    lay_out(program, threads, &supply);
    return supply.bytes;
}

DensePlan dense_plan(const Program *program, int threads, void *slab) {
    return lay_out(program, threads, &(Supply){.slab = slab});
}
