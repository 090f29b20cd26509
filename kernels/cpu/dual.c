/* JJ' = the sum over layers of (D D') o (A A'), for two panels of rows at a time. A A' is formed
 * once for all the outputs. */
#include "kernels/cpu/matrices.h"
#include "kernels/cpu/passes.h"
#include "kernels/cpu/tasks.h"

/* The scratch is the factors of all panels. Then comes that of the pass which finds them, or else
 * for each part: A A' of each layer, D D' of each layer, and their combination. */
typedef struct {
    Squares squares;
    const Crew *crew;
    const Fit *fit;
    int64_t panels, panel_step, step;
    Split products;
} Dual;

static Dual plan_dual(const Fit *fit, int threads) {
    const Network *network = &fit->network;
    Dual dual = {.fit = fit, .panels = pieces(fit->gathered.count, PANEL)};
    dual.panel_step = factor_features(network) * PANEL;
    dual.step = (2 * network->depth + 1) * BLOCK;
    double two_rows =
        network->all_inputs + (double)network->outputs * network->outputs * network->all_outputs;
    dual.products = split_work(threads, (double)triangle(dual.panels) * BLOCK * two_rows,
                               triangle(dual.panels));
    return dual;
}

static int64_t part_at(const Dual *dual, int part) {
    return dual->panels * dual->panel_step + part * dual->step;
}

Needs dual_needs(const Fit *fit, int threads) {
    Dual dual = plan_dual(fit, threads);
    Needs pass = pass_needs(fit, PASS_DUAL_FACTORS, threads);
    pass.scratch += part_at(&dual, 0);
    return needs_either(pass, (Needs){dual.products.parts, part_at(&dual, dual.products.parts)});
}

static double *panel_feature(const Dual *dual, int64_t panel, int64_t feature) {
    return dual->crew->scratch + panel * dual->panel_step + feature * PANEL;
}

/* Along one side of a block of JJ': a panel's rows, and one of their outputs. */
typedef struct {
    int64_t panel;
    int output;
} Side;

/* block = -down across'. The signs of A A' and D D' cancel. */
static void cross(const Dual *dual, const double *down, const double *across, int count,
                  double *block) {
    for (int64_t at = 0; at < count; at += UPDATE_COLUMNS)
        dual->crew->kernels->block_update(block, down + at * PANEL, across + at * PANEL,
                                          (int)smaller(UPDATE_COLUMNS, count - at), at > 0);
}

static const double *side_deltas(const Dual *dual, Side side, const Layer *layer) {
    const Network *network = &dual->fit->network;
    int64_t first = network->all_inputs + (int64_t)side.output * factor_stride(network);
    return panel_feature(dual, side.panel, first + layer->first_output);
}

static void store_block(const Fit *fit, Side down, Side across, const double *block) {
    int64_t outputs = fit->network.outputs;
    int64_t rows = smaller(PANEL, fit->gathered.count - down.panel * PANEL);
    int64_t columns = smaller(PANEL, fit->gathered.count - across.panel * PANEL);
    for (int64_t j = 0; j < columns; j++) {
        int64_t column = (across.panel * PANEL + j) * outputs + across.output;
        double *to =
            fit->matrix + column * system_order(fit) + down.panel * PANEL * outputs + down.output;
        for (int64_t i = 0; i < rows; i++)
            to[i * outputs] = block[j * PANEL + i];
    }
}

/* `blocks` already holds each layer's A A'. */
static void combine(const Dual *dual, Side down, Side across, double *blocks) {
    const Network *network = &dual->fit->network;
    int depth = network->depth;
    for (int l = 0; l < depth; l++) {
        const Layer *layer = &network->layer[l];
        cross(dual, side_deltas(dual, down, layer), side_deltas(dual, across, layer),
              layer->outputs, blocks + (depth + l) * BLOCK);
    }
    PairRun sum = {.out = blocks + 2 * depth * BLOCK,
                   .from = blocks,
                   .side = &(PairSide){.left = 0, .right = depth, .right_count = 1},
                   .count = 1,
                   .terms = depth,
                   .term_step = BLOCK,
                   .rows = BLOCK,
                   .stride = BLOCK};
    dual->crew->kernels->pairs(&sum);
    store_block(dual->fit, down, across, sum.out);
}

static void multiply_panels(const Dual *dual, int64_t down, int64_t across, double *blocks) {
    const Network *network = &dual->fit->network;
    for (int l = 0; l < network->depth; l++) {
        const Layer *layer = &network->layer[l];
        cross(dual, panel_feature(dual, down, layer->first_input),
              panel_feature(dual, across, layer->first_input), layer->inputs + 1,
              blocks + l * BLOCK);
    }
    for (int j = 0; j < network->outputs; j++)
        for (int i = 0; i < network->outputs; i++)
            combine(dual, (Side){down, i}, (Side){across, j}, blocks);
}

static void product_part(void *job, int part) {
    Dual *dual = job;
    for (Square square; !crew_gives_up(dual->crew) && squares_take(&dual->squares, &square);)
        for (int64_t i = square.top; i < square.bottom; i++)
            for (int64_t j = square.left; j < square_end(square, i); j++)
                multiply_panels(dual, i, j, dual->crew->scratch + part_at(dual, part));
}

void dual_matrix(const Crew *crew, const Fit *fit) {
    Dual dual = plan_dual(fit, crew->threads);
    dual.crew = crew;
    squares_init(&dual.squares, dual.panels, dual.products.parts);
    Crew passing = *crew;
    passing.scratch += part_at(&dual, 0);
    pass_dual_factors(&passing, fit, (Factors){crew->scratch, PANEL, dual.panel_step});
    crew_run(crew, dual.products, product_part, &dual);
}
