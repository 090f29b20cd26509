/* One table of kernels.h. The build names it, as KERNELS, and chooses the instruction set. */
#include "kernels/cpu/vector/blocks.h"
#include "kernels/cpu/vector/team.h"

#include "kernels/pass.h"
#include "kernels/rules.h"
#include "kernels/update.h"

static void survey_batch(Stretch *stretch, const Tile *tile, Batch batch) {
    const Fit *fit = stretch->fit;
    pass_survey(tile, fit, batch, stretch->sum, stretch->sum + fit->network.weights);
    for (int r = 0; r < batch.count && stretch->drawn < fit->sample_capacity; r++) {
        if (tile->norms[r] > 0) {
            stretch->drawn_rows[stretch->drawn] = batch.first + r;
            stretch->drawn_weights[stretch->drawn++] = tile->norms[r];
        }
    }
}

static void emit_batch(const Stretch *stretch, const Tile *tile, Batch batch) {
    Factors factors = factors_from(stretch->factors, batch.first - stretch->first);
    pass_factors(tile, stretch->fit, &factors);
    if (stretch->pass == PASS_DUAL_FACTORS) {
        pass_gradient(tile, stretch->fit, stretch->sum);
        pass_dual_sides(tile, stretch->fit, batch);
    }
}

static void run_batch(Stretch *stretch, const Tile *tile, Batch batch) {
    const Fit *fit = stretch->fit;
    if (stretch->pass <= PASS_EVALUATE)
        pass_load(tile, &fit->network, fit->trial, &stretch->selection.rows, batch);
    else if (stretch->pass != PASS_BEND)
        pass_linearise(tile, fit, &stretch->selection.rows, batch);
    switch (stretch->pass) {
    case PASS_PREDICT:
        pass_predict(tile, &fit->network, batch, stretch->outputs);
        break;
    case PASS_SCORE:
    case PASS_EVALUATE:
        pass_score(tile, fit, stretch->score);
        if (stretch->pass == PASS_EVALUATE)
            pass_descend(tile, fit, stretch->sum);
        break;
    case PASS_PROBE:
        pass_probe(tile, fit, batch, stretch->sum);
        break;
    case PASS_GRADIENT:
        pass_gradient(tile, fit, stretch->sum);
        break;
    case PASS_SURVEY:
        survey_batch(stretch, tile, batch);
        break;
    case PASS_DIAGONAL:
        pass_diagonal(tile, fit, batch, stretch->sum);
        break;
    case PASS_PRODUCT:
        pass_product(tile, fit, stretch->sum);
        break;
    case PASS_BEND:
        pass_bend(tile, fit, &stretch->selection.rows, batch, stretch->sum);
        break;
    case PASS_DUAL_STEP:
        pass_dual_step(tile, fit, batch, stretch->sum);
        break;
    case PASS_DUAL_FACTORS:
    case PASS_FACTORS:
        emit_batch(stretch, tile, batch);
        break;
    }
}

static void run_stretch(Stretch *stretch) {
    const Network *network = &stretch->fit->network;
    int rows = stretch->tile_rows;
    Tile tile = tile_over(stretch->tile, network, rows, stride_for(rows));
    pass_prepare(&tile, network);
    for (int64_t first = stretch->first; first < stretch->end; first += rows) {
        Batch batch = batch_at(&stretch->selection, first, smaller(rows, stretch->end - first));
        tile.rows = (int)round_up(batch.count, PANEL);
        run_batch(stretch, &tile, batch);
    }
}

extern const DenseKernels DENSE_DOUBLE, DENSE_SINGLE;
extern const MapLoops MAP_LOOPS;
extern const ForwardLoops FORWARD_LOOPS;

const Kernels KERNELS = {.name = KERNELS_NAME,
                         .multiply_rate = LANES == 2 ? 8e9 : 5.5e9 * VECTOR_BYTES / REAL_BYTES,
                         .activation_rate = LANES == 2 ? 1.8e8 : 1.2e8 * VECTOR_BYTES / REAL_BYTES,
                         .pass = run_stretch,
                         .rule = rule_apply,
                         .update = rule_update,
                         .multiply = multiply,
                         .dots = add_dots,
                         .pairs = form_pairs,
                         .dense_double = &DENSE_DOUBLE,
                         .dense_single = &DENSE_SINGLE,
                         .maps = &MAP_LOOPS,
                         .forward = &FORWARD_LOOPS,
                         .block_update = block_update,
                         .block_factor = block_factor,
                         .block_divide = block_divide};
