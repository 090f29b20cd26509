#include "kernels/cpu/passes.h"

#include <string.h>

enum {
    LEAST_TILE_ROWS = 64, /* with fewer, adding a tile to the sum costs more than its products */
    MOST_TILE_ROWS = 128,
    CACHED_TILE = 1 << 15,  /* numbers that leave room for the weights in the second cache */
    ALL_PARTIALS = 1 << 27, /* the most numbers in all parts' sums */
    ACTIVATION_WORK = 32,   /* in multiply-adds */
    LEG_WORK = 1 << 25
};

static int tile_rows(const Fit *fit) {
    int64_t cached = CACHED_TILE / tile_features(&fit->network, fit->system) / PANEL * PANEL;
    return (int)larger(LEAST_TILE_ROWS, smaller(MOST_TILE_ROWS, cached));
}

int64_t tile_size(const Fit *fit) {
    return tile_features(&fit->network, fit->system) * stride_for(tile_rows(fit));
}

double row_work(const Network *network, Pass pass) {
    double forward = network->weights + ACTIVATION_WORK * (network->all_outputs + 4.0);
    int64_t backward = network->weights - (network->inputs + 1) * network->layer[0].outputs;
    double sweep = (double)(backward + 4 * network->all_outputs);
    double each_output = network->outputs * sweep;
    if (pass <= PASS_SCORE)
        return forward;
    if (pass == PASS_FACTORS)
        return forward + each_output;
    if (pass == PASS_DUAL_FACTORS)
        return forward + each_output + 3.0 * network->weights;
    if (pass == PASS_SURVEY || pass == PASS_DIAGONAL)
        return forward + sweep_count(network) * sweep + network->weights;
    return forward + (pass == PASS_PRODUCT || pass == PASS_BEND ? 2.0 : 1.0) *
                         (double)(network->weights + backward);
}

Stretch stretch_of(const Fit *fit, Pass pass, Selection selection, int part, int parts,
                   double *tile) {
    return (Stretch){.pass = pass,
                     .fit = fit,
                     .selection = selection,
                     .first = part_start(selection.rows.count, part, parts),
                     .end = part_start(selection.rows.count, part + 1, parts),
                     .tile = tile,
                     .tile_rows = tile_rows(fit)};
}

/* A pass under way. Each part's scratch is its tile, its sum, and the rows that it draws. */
typedef struct {
    const Crew *crew;
    const Fit *fit;
    Pass pass;
    Rows rows;
    double *result;
    Factors factors;
    Split split;
    int64_t length;                             /* of a sum */
    int64_t sum_at, drawn_at, drawn_room, step; /* within a part's scratch */
} Run;

static bool scores(Pass pass) {
    return pass == PASS_SCORE || pass == PASS_EVALUATE;
}

static Run plan_run(const Fit *fit, Pass pass, int threads) {
    bool gathered = pass >= PASS_DUAL_STEP || (pass == PASS_BEND && fit->system == SYSTEM_DUAL);
    Rows rows = gathered ? fit->gathered : fit->train;
    Run run = {.fit = fit, .pass = pass, .rows = rows};
    int64_t count = rows.count + (scores(pass) ? fit->validation.count : 0);
    run.length = (pass <= PASS_SCORE ? 0 : fit->network.weights) +
                 (pass <= PASS_EVALUATE ? SCORE_ENTRIES : pass == PASS_SURVEY);
    run.split = split_work(threads, (double)count * row_work(&fit->network, pass),
                           smaller(pieces(count, PANEL), ALL_PARTIALS / run.length));
    run.sum_at = tile_size(fit);
    run.drawn_at = run.sum_at + run.length;
    if (pass == PASS_SURVEY)
        run.drawn_room = smaller(fit->sample_capacity, part_start(count, 1, run.split.parts));
    run.step = round_up(run.drawn_at + 1 + 2 * run.drawn_room, LINE);
    return run;
}

Needs pass_needs(const Fit *fit, Pass pass, int threads) {
    Run run = plan_run(fit, pass, threads);
    return (Needs){run.split.parts, run.split.parts * run.step};
}

static double *part_scratch(const Run *run, int part) {
    return run->crew->scratch + part * run->step;
}

/* The count of rows drawn, then the rows; their weights follow. */
static int64_t *part_drawn(const Run *run, int part) {
    return (int64_t *)(part_scratch(run, part) + run->drawn_at);
}

static double *part_drawn_weights(const Run *run, int part) {
    return part_scratch(run, part) + run->drawn_at + 1 + run->drawn_room;
}

static Stretch part_stretch(const Run *run, Rows rows, int part) {
    Stretch stretch = stretch_of(run->fit, run->pass, select_all(rows), part, run->split.parts,
                                 part_scratch(run, part));
    stretch.sum = part == 0 ? run->result : stretch.tile + run->sum_at;
    stretch.outputs = run->result;
    if (scores(run->pass))
        stretch.score = (Score *)(stretch.sum + run->length - SCORE_ENTRIES);
    if (run->pass == PASS_DUAL_FACTORS)
        stretch.factors = factors_from(run->factors, stretch.first);
    stretch.drawn_rows = part_drawn(run, part) + 1;
    stretch.drawn_weights = part_drawn_weights(run, part);
    return stretch;
}

/* In legs of whole tiles, between which the rows are left and the device may give up. */
static void run_stretch(const Crew *crew, Stretch *stretch) {
    const Rows *rows = &stretch->selection.rows;
    int64_t leg = (int64_t)(LEG_WORK / row_work(&stretch->fit->network, stretch->pass));
    leg = rows->pager ? smaller(leg, rows->pager->leg_rows) : leg;
    leg = round_up(larger(leg, 1), stretch->tile_rows);
    for (int64_t end = stretch->end; stretch->first < end; stretch->first = stretch->end) {
        stretch->end = smaller(end, stretch->first + leg);
        crew->kernels->pass(stretch);
        rows_move_on(rows, stretch->first, stretch->end);
        if (stretch->pass == PASS_DUAL_FACTORS)
            stretch->factors = factors_from(stretch->factors, leg);
        if (crew_gives_up(crew))
            return;
    }
}

static void run_part(void *job, int part) {
    const Run *run = job;
    Stretch stretch = part_stretch(run, run->rows, part);
    if (run->pass != PASS_PREDICT)
        memset(stretch.sum, 0, (size_t)run->length * sizeof(double));
    run_stretch(run->crew, &stretch);
    *part_drawn(run, part) = stretch.drawn;
    if (scores(run->pass)) {
        stretch = part_stretch(run, run->fit->validation, part);
        stretch.pass = PASS_SCORE;
        stretch.score++;
        run_stretch(run->crew, &stretch);
    }
}

static void join_samples(const Run *run) {
    const Fit *fit = run->fit;
    int64_t count = 0;
    for (int part = 0; part < run->split.parts; part++) {
        const int64_t *drawn = part_drawn(run, part);
        for (int64_t i = 0; i < drawn[0] && count < fit->sample_capacity; i++, count++) {
            fit->sample_rows[count] = drawn[1 + i];
            fit->sample_weights[count] = part_drawn_weights(run, part)[i];
        }
    }
    fit->state->sampled = count;
}

static void run_pass(const Crew *crew, const Fit *fit, Pass pass, double *result, Factors factors) {
    Run run = plan_run(fit, pass, crew->threads);
    run.crew = crew;
    run.result = result;
    run.factors = factors;
    crew_run(crew, run.split, run_part, &run);
    if (pass != PASS_PREDICT && run.split.parts > 1)
        crew_add(crew, result, part_scratch(&run, 1) + run.sum_at, run.split.parts - 1, run.step,
                 run.length);
    if (pass == PASS_SURVEY)
        join_samples(&run);
}

void pass_run(const Crew *crew, const Fit *fit, Pass pass, double *result) {
    run_pass(crew, fit, pass, result, (Factors){0});
}

void pass_dual_factors(const Crew *crew, const Fit *fit, Factors factors) {
    run_pass(crew, fit, PASS_DUAL_FACTORS, fit->gradient, factors);
}
