#include "kernels/cuda/legs.cuh"

#include <algorithm>

#include "kernels/cuda/team.cuh"

static double row_seconds(const Rates *rates, const Fit *fit) {
    const Network *network = &fit->network;
    double pairs = fit->system == SYSTEM_NORMAL ? (double)pair_entries(network) : 0;
    return pairs / rates->matrix_rate +
           (3.0 + sweep_count(network)) * network->weights / rates->pass_rate;
}

/* A streamed leg is a run of the stored rows, whichever of them an index lists. */
static int64_t leg_count(const Work *work, const Rows *rows) {
    bool listed = rows->index && work->fit.streaming.leg_rows && rows->count > 0;
    int64_t legs = pieces(listed ? rows->stored : rows->count, work->legs.rows);
    return rows == &work->fit.train ? larger(legs, 1) : legs;
}

void plan_legs(const Gpu *gpu, Supply *supply, Work *work) {
    const Fit *fit = &work->fit;
    LegPlan *plan = &work->legs;
    double seconds = row_seconds(&gpu->backend.rates, fit);
    bool is_long = !fit->crowded && (double)fit->train.count * seconds > LONG_SECONDS;
    if (is_long)
        plan->rows = pieces((int64_t)ceil(LEG_SECONDS / seconds), TILE_ROWS) * TILE_ROWS;
    if (fit->streaming.leg_rows)
        plan->rows =
            is_long ? smaller(plan->rows, fit->streaming.leg_rows) : fit->streaming.leg_rows;
    if (plan->rows == 0)
        return;
    plan->works = take<Work>(supply, BAYS);
    if (!fit->streaming.leg_rows)
        return;
    int64_t numbers = fit->network.inputs + fit->network.outputs +
                      (fit->train.weights || fit->validation.weights) + !!fit->train.index;
    plan->belt =
        belt_take(supply, leg_count(work, &fit->train) + leg_count(work, &fit->validation),
                  plan->rows * numbers * (int64_t)sizeof(double), fit->streaming.kept_bytes);
}

static Rows rows_between(const Rows *rows, const Network *network, int64_t first, int64_t end) {
    Rows part = *rows;
    part.count = end - first;
    part.first += first;
    part.weights = rows->weights ? rows->weights + first : nullptr;
    part.index = rows->index ? rows->index + first : nullptr;
    part.inputs += rows->index ? 0 : first * network->inputs;
    part.targets += rows->index ? 0 : first * network->outputs;
    return part;
}

/* Points the leg's rows to their place on the device, and `sends` them there. */
static void place_rows(Device *device, Rows *rows, const Network *network, char *place,
                       bool sends) {
    int64_t lowest = rows->index ? rows->index[0] : 0;
    int64_t stored = rows->index ? rows->index[rows->count - 1] + 1 - lowest : rows->count;
    auto move = [&](auto *&array, int64_t skipped, int64_t count) {
        if (!array)
            return;
        if (sends)
            device->send(device, place, array + skipped, count * sizeof *array);
        array = (std::remove_reference_t<decltype(array)>)place - skipped;
        place += count * sizeof *array;
    };
    move(rows->inputs, lowest * network->inputs, stored * network->inputs);
    move(rows->targets, lowest * network->outputs, stored * network->outputs);
    move(rows->weights, 0, rows->count);
    move(rows->index, 0, rows->count);
}

static int64_t leg_start(const Work *work, const Rows *rows, int64_t leg) {
    int64_t row = leg * work->legs.rows;
    if (!rows->index || !work->fit.streaming.leg_rows)
        return smaller(row, rows->count);
    return std::lower_bound(rows->index, rows->index + rows->count, row) - rows->index;
}

/* Gives `part`, a copy of the whole Work, the rows of the leg alone. */
static void load_leg(Leg *leg, int bay, Work *part) {
    Work *work = leg->whole->host;
    const Fit *fit = &work->fit;
    int64_t training = leg_count(work, &fit->train);
    bool trains = leg->number < training;
    const Rows *all = trains ? &fit->train : &fit->validation;
    int64_t number = leg->number - (trains ? 0 : training), end = leg_start(work, all, number + 1);
    leg->first = leg_start(work, all, number);
    part->fit.train.count = part->fit.validation.count = 0;
    Rows *rows = trains ? &part->fit.train : &part->fit.validation;
    *rows = rows_between(all, &fit->network, leg->first, end);
    if (!fit->streaming.leg_rows)
        return;
    LegPlan *plan = &work->legs;
    bool sends = !belt_keeps(&plan->belt, leg->number) || number >= plan->sent[trains];
    plan->sent[trains] = larger(plan->sent[trains], number + 1);
    if (rows->count > 0)
        place_rows(&leg->whole->gpu->backend.device, rows, &fit->network,
                   belt_place(&plan->belt, leg->number, bay), sends);
    if (sends)
        rows_move_on(all, leg->first, end);
}

/* Kernels would skip an operation that does not apply, but its rows would still be sent. */
static bool applies(FitSet *set, Operation operation) {
    Device *device = &set->gpu->backend.device;
    FitState state = {};
    device->claim(device, true);
    device->download(device, &state, set->host->fit.state, offsetof(FitState, recent));
    return operation_applies(operation, &state);
}

Leg leg_before(FitSet *whole, Operation operation, Route route) {
    Leg leg = {};
    leg.whole = whole;
    leg.cut = route != NO_ROWS && whole->leg_works;
    leg.count = !leg.cut;
    const Work *work = whole->host;
    if (leg.cut && applies(whole, operation))
        leg.count = leg_count(work, &work->fit.train) +
                    (route == ALL_ROWS ? leg_count(work, &work->fit.validation) : 0);
    return leg;
}

bool next_leg(Leg *leg) {
    FitSet *whole = leg->set = leg->whole;
    if (!leg->cut)
        return leg->number++ < leg->count;
    const Work *work = whole->host;
    Device *device = &whole->gpu->backend.device;
    if (leg->number == leg->count || device_gives_up(device))
        return false;
    int bay = device->claim(device, false);
    Work *part = &whole->leg_works[bay];
    *part = *work;
    load_leg(leg, bay, part);
    device->send(device, work->legs.works + bay, part, work_size(part) * sizeof(double));
    leg->view = *whole;
    leg->view.host = part;
    leg->view.device.all = work->legs.works + bay;
    leg->set = &leg->view;
    leg->number++;
    return whole->gpu->status == MARQ_OK;
}
