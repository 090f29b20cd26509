/* marq_predictor: from raw rows to predictions on the caller's thread, in memory taken at the
 * start. It only reads the model, so any number of predictors may share one. */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "api/map_rows.h"
#include "api/slopes.h"
#include "api/stack.h"

struct marq_predictor {
    marq_signature signature;
    RawInputs inputs;
    Decoder decoder;
    Predictor predictor;
    double *coded;  /* predictor.capacity rows; NULL if a raw row is already coded */
    Forward *plain; /* the only network, if its rows need no coding */
    Slopes slopes;
    Replica ruler; /* a map's measure of distance */
    Arena arena;
    Error error;
    marq_model model; /* shares the caller's arrays */
};

static marq_column describe_column(const char *name, int lag, int count, const char **categories) {
    return (marq_column){name, lag, count, count ? categories : NULL};
}

static marq_status describe(marq_predictor *predictor) {
    const Model *model = &predictor->model.core;
    Arena *arena = &predictor->arena;
    RawInputs raw = predictor->inputs = layout_inputs(model, arena);
    int width = marq_prediction_width(&predictor->model);
    marq_column *inputs = TAKE(arena, marq_column, raw.count);
    marq_column *outputs = TAKE(arena, marq_column, width);
    Column *columns = TAKE(arena, Column, width);
    TRY(arena_check(arena, &predictor->error));
    layout_name_predictions(model, columns, arena);
    for (int i = 0; i < raw.count; i++) {
        const Variable *variable = raw.at[i].variable;
        inputs[i] = describe_column(variable->name, raw.at[i].lag, variable->category_count,
                                    variable->categories);
    }
    for (int c = 0; c < width; c++)
        outputs[c] =
            describe_column(columns[c].name, 0, columns[c].category_count, columns[c].categories);
    int values = model_is_map(model) ? 0 : layout_values(model);
    predictor->signature =
        (marq_signature){raw.count, width, inputs, outputs, layout_first_value(model), values};
    return arena_check(arena, &predictor->error);
}

/* In units of the codes' extent, squares neither overflow nor vanish. */
static marq_status open_map(marq_predictor *predictor) {
    const Model *model = &predictor->model.core;
    Replica *ruler = &predictor->ruler;
    *ruler = replica_describe(NULL, model, FOR_SCORING);
    ruler->factors = TAKE(&predictor->arena, double, model->network.inputs);
    TRY(arena_check(&predictor->arena, &predictor->error));
    return replica_choose_unit(ruler, codes_extent(model), &predictor->error);
}

static marq_status open_network(marq_predictor *predictor, int64_t rows) {
    const Model *model = &predictor->model.core;
    Arena *arena = &predictor->arena;
    TRY(predictor_open(&predictor->predictor, model, NULL, rows, arena, &predictor->error));
    TRY(predictor_pack(&predictor->predictor, arena, &predictor->error));
    predictor->decoder = decoder_for(model);
    if (!predictor->coded && !model->member_count)
        predictor->plain = predictor->predictor.members;
    predictor->slopes = (Slopes){predictor->predictor, .inputs = predictor->inputs};
    return MARQ_OK;
}

marq_status marq_predictor_open(const marq_model *model, int64_t layer, marq_predictor **opened) {
    marq_predictor *predictor = *opened = calloc(1, sizeof *predictor);
    if (!predictor)
        return MARQ_FAILED;
    predictor->model = *model;
    Model *own = &predictor->model.core;
    if (layer < 0)
        return BAD_INPUT(&predictor->error, "layers count from 1, so there is no layer %" PRId64,
                         layer);
    if (layer > 0)
        TRY(stack_cut(own, layer, &predictor->arena, &predictor->error));
    TRY(describe(predictor));
    int64_t rows = model_is_map(own) ? 1 : predictor_cached_rows(own);
    if (predictor->inputs.numbers < predictor->inputs.count)
        predictor->coded = TAKE(&predictor->arena, double, rows * own->network.inputs);
    return model_is_map(own) ? open_map(predictor) : open_network(predictor, rows);
}

void marq_predictor_close(marq_predictor *predictor) {
    if (predictor)
        arena_free(&predictor->arena);
    free(predictor);
}

const char *marq_predictor_message(const marq_predictor *predictor) {
    return predictor ? predictor->error.message : "out of memory";
}

const marq_signature *marq_predictor_signature(const marq_predictor *predictor) {
    return &predictor->signature;
}

__attribute__((cold)) static marq_status refuse_input(marq_predictor *predictor, int64_t row,
                                                      int i) {
    const Variable *variable = predictor->inputs.at[i].variable;
    if (variable->category_count)
        return BAD_INPUT(&predictor->error,
                         "row %" PRId64 ", input %d ('%s'): a category is given by its index, "
                         "from 0 to %d",
                         row, i, variable->name, variable->category_count - 1);
    return BAD_INPUT(&predictor->error, "row %" PRId64 ", input %d ('%s'): the value is infinite",
                     row, i, variable->name);
}

__attribute__((cold)) static marq_status refuse_overflow(marq_predictor *predictor, int64_t row,
                                                         const char *what) {
    return BAD_INPUT(&predictor->error, "%s for row %" PRId64 " overflows; " OVERFLOW_CAUSE, what,
                     row);
}

/* False for what is no category. A past target of two classes has one cell, which is its index. */
static bool code_category(RawInput input, double index, double *cells) {
    const Variable *variable = input.variable;
    for (int c = 0; isnan(index) && c < variable->category_count; c++)
        index = *variable->categories[c] ? NAN : c;
    if (!isnan(index) && !(index >= 0 && index < variable->category_count && index == (int)index))
        return false;
    int skipped = variable->category_count - input.width;
    for (int c = 0; c < input.width; c++)
        cells[c] = isnan(index) ? NAN : (double)(index == c + skipped);
    return true;
}

static marq_status code_mixed_row(marq_predictor *predictor, int64_t row, const double *raw,
                                  double *coded) {
    for (int i = 0; i < predictor->inputs.count; i++) {
        RawInput input = predictor->inputs.at[i];
        coded[input.cell] = raw[i];
        if (input.variable->category_count ? !code_category(input, raw[i], coded + input.cell)
                                           : isinf(raw[i]))
            return refuse_input(predictor, row, i);
    }
    return MARQ_OK;
}

/* Checks the raw row that is number `row` of a call, and if need be codes it as row `n`. */
static inline marq_status code_row(marq_predictor *predictor, int64_t row, const double *raw,
                                   int64_t n) {
    if (predictor->coded)
        return code_mixed_row(predictor, row, raw,
                              predictor->coded + n * predictor->model.core.network.inputs);
    for (int i = 0; i < predictor->inputs.count; i++)
        if (fabs(raw[i]) > DBL_MAX)
            return refuse_input(predictor, row, i);
    return MARQ_OK;
}

static marq_status match_row(marq_predictor *predictor, int64_t row, const double *coded,
                             double *outputs) {
    const Model *model = &predictor->model.core;
    bool gaps = false, any = row_extent(model, coded, &gaps) >= 0;
    Match best = {-1, -1, INFINITY};
    for (int node = 0; any && node < lattice_nodes(model->map.lattice); node++) {
        const double *code = model->map.codes + (int64_t)node * model->network.inputs;
        double distance = replica_distance(&predictor->ruler, coded, code);
        best = distance < best.distance ? (Match){node, -1, distance} : best;
    }
    if (any && best.node < 0)
        return refuse_overflow(predictor, row, "the distance");
    map_put_match(&model->map, best, outputs);
    return MARQ_OK;
}

static marq_status predict_row(marq_predictor *predictor, int64_t row, const double *inputs,
                               double *outputs) {
    TRY(code_row(predictor, row, inputs, 0));
    const double *coded = predictor->coded ? predictor->coded : inputs;
    if (model_is_map(&predictor->model.core))
        return match_row(predictor, row, coded, outputs);
    const double *mean = predictor_row(&predictor->predictor, coded);
    return decode(&predictor->decoder, mean, predictor->predictor.deviation, outputs)
               ? MARQ_OK
               : refuse_overflow(predictor, row, "the prediction");
}

marq_status marq_predict_row(marq_predictor *predictor, const double *inputs, double *outputs) {
    Forward *plain = predictor->plain;
    if (!plain)
        return predict_row(predictor, 0, inputs, outputs);
    /* Numbers are checked only when there is cause. */
    plain->saw_gaps = false;
    const double *mean = plain->row(plain, inputs);
    if (plain->saw_gaps)
        TRY(code_row(predictor, 0, inputs, 0));
    Decoder decoder = predictor->decoder;
    decoder.ensemble = false;
    return decode(&decoder, mean, NULL, outputs) ? MARQ_OK
                                                 : refuse_overflow(predictor, 0, "the prediction");
}

marq_status marq_jacobian_row(marq_predictor *predictor, const double *inputs, double *outputs,
                              double *jacobian) {
    TRY(slopes_check(&predictor->model.core, &predictor->error));
    TRY(code_row(predictor, 0, inputs, 0));
    if (!slopes_at(&predictor->slopes, predictor->coded ? predictor->coded : inputs, jacobian))
        return refuse_overflow(predictor, 0, "a derivative");
    const Predictor *results = &predictor->slopes.predictor;
    return !outputs || decode(&predictor->decoder, results->mean, results->deviation, outputs)
               ? MARQ_OK
               : refuse_overflow(predictor, 0, "the prediction");
}

static marq_status code_rows(marq_predictor *predictor, int64_t first, int64_t count,
                             const double *inputs) {
    for (int64_t n = 0; n < count; n++)
        TRY(code_row(predictor, first + n, inputs + n * predictor->inputs.count, n));
    return MARQ_OK;
}

static marq_status predict_chunk(marq_predictor *predictor, int64_t first, int64_t count,
                                 const double *inputs, double *outputs) {
    Predictor *network = &predictor->predictor;
    Decoder decoder = predictor->decoder;
    int64_t out = predictor->signature.output_count;
    if (predictor->coded)
        TRY(code_rows(predictor, first, count, inputs));
    network->saw_gaps = false;
    RowSet rows = {count, .inputs = predictor->coded ? predictor->coded : (double *)inputs};
    TRY(predictor_run(network, &rows, &predictor->error));
    /* Numbers need no coding, and are checked only when there is cause. */
    if (network->saw_gaps && !predictor->coded)
        TRY(code_rows(predictor, first, count, inputs));
    for (int64_t n = 0, at = 0; n < count; n++, at += decoder.outputs)
        if (!decode(&decoder, network->mean + at, network->deviation + at, outputs + n * out))
            return refuse_overflow(predictor, first + n, "the prediction");
    return MARQ_OK;
}

marq_status marq_predict_rows(marq_predictor *predictor, int64_t rows, const double *inputs,
                              double *outputs) {
    int64_t in = predictor->signature.input_count, out = predictor->signature.output_count;
    bool map = model_is_map(&predictor->model.core);
    int64_t step = map ? 1 : predictor->predictor.capacity;
    for (int64_t n = 0; n < rows; n += step)
        TRY(map ? predict_row(predictor, n, inputs + n * in, outputs + n * out)
                : predict_chunk(predictor, n, smaller(step, rows - n), inputs + n * in,
                                outputs + n * out));
    return MARQ_OK;
}
