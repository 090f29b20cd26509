#include "api/stream.h"

#include <inttypes.h>

#include "api/matching.h"
#include "api/settings.h"
#include "api/stack.h"
#include "mpi/ledger.h"
#include "mpi/relay.h"

enum {
    MOST_ROWS = 1 << 16, /* of a block, as are the next three */
    MOST_KEPT_ROWS = 1 << 13,
    MOST_CELLS = 1 << 21,
    MOST_RESULTS = 1 << 19,
    /* A file that has the rows for it is cut finely enough for many ranks. */
    FEWEST_BLOCKS = 64,
    FEWEST_ROWS = 1024,
    MOST_SLOPES = 1000000
};
/* In multiply-adds, for each input. */
static const double CODING_WORK = 100;

bool stream_is_shared(marq_context *context, const marq_data *data) {
    marq_status status = data->path ? sheet_check_shared(context, data->path) : MARQ_BAD_INPUT;
    if (status == MARQ_OK && data->labels)
        status = sheet_check_shared(context, data->labels);
    return context_agree(context, status) == MARQ_OK;
}

static marq_status count_slopes(Stream *stream, Error *error) {
    const Model *model = &stream->shown.core;
    TRY(slopes_check(model, error));
    stream->slope_count =
        (int64_t)layout_values(model) * layout_inputs(model, &stream->arena).numbers;
    TRY(arena_check(&stream->arena, error));
    if (stream->slope_count == 0)
        return BAD_INPUT(error, "--jacobian needs a numeric input, and the model has only "
                                "categories");
    if (stream->slope_count > MOST_SLOPES)
        return BAD_INPUT(error, "--jacobian would give %" PRId64 " columns, and the limit is %d",
                         stream->slope_count, MOST_SLOPES);
    return MARQ_OK;
}

static marq_status take_settings(Stream *stream, const marq_data *data, const marq_settings *given,
                                 Error *error) {
    marq_settings *settings = &stream->settings;
    TRY(settings_take(given, settings, error));
    if (data->path)
        TRY(settings_recall_missing(settings, &stream->model->core, &stream->arena, error));
    stream->shown = *stream->model;
    if (stream->with_targets) {
        settings->jacobian = 0;
        return MARQ_OK;
    }
    settings->weights = NULL;
    if (settings->layer)
        TRY(stack_cut(&stream->shown.core, settings->layer, &stream->arena, error));
    return settings->jacobian ? count_slopes(stream, error) : MARQ_OK;
}

static marq_status open_sheet(Stream *stream, const marq_data *data) {
    marq_context *context = stream->context;
    const marq_settings *settings = &stream->settings;
    const Model *model = &stream->model->core;
    Sheet *sheet = &stream->sheet;
    /* A map is scored without its target, unless that is asked for. */
    bool labelled = stream->with_targets && (!model_is_map(model) || settings->target ||
                                             data->labels || settings->task == MARQ_CLASSIFY);
    if (labelled && model->target_count == 0)
        return BAD_INPUT(&context->error, "%s",
                         model_is_map(model)
                             ? "the map has no labels to score; train it with --target"
                             : "the model has only hidden layers, and no target to score; train "
                               "it on one with --init");
    Need need = labelled ? NEED_TARGETS : stream->lines_up ? NEED_LINES : NEED_INPUTS;
    TRY(matching_open(context, model, data, settings, need, sheet, &stream->placement));
    sheet->weight_column = stream->with_targets ? sheet->weight_column : -1;
    if (sheet->source)
        sheet->first = 0, sheet->count = sheet->table.rows;
    return context_agree(
        context, coder_open(model, sheet, stream->placement, &stream->coder, &context->error));
}

static marq_status open_series(Stream *stream, Error *error) {
    const Model *model = &stream->model->core;
    Coder *coder = &stream->coder;
    if (!model_is_series(model))
        return MARQ_OK;
    TRY(coder_open(model, &stream->sheet, stream->placement, &stream->past, error));
    stream->past.series = coder->series;
    coder->feeds_back =
        model->target_lags.count && (!stream->with_targets || stream->settings.closed_loop);
    if (!coder->feeds_back)
        return MARQ_OK;
    if (!coder->target_count)
        context_note(stream->context,
                     "%s has no targets, so the loop starts from their training mean",
                     stream->sheet.table.path);
    TRY(predictor_open(&stream->feeder, model, NULL, 1, &stream->arena, error));
    return predictor_pack(&stream->feeder, &stream->arena, error);
}

static int64_t block_capacity(const Stream *stream) {
    const Network *network = &stream->model->core.network;
    int64_t results = marq_prediction_width(&stream->shown) + stream->slope_count;
    int64_t rows = smaller(MOST_CELLS / (network->inputs + network->outputs),
                           smaller(MOST_RESULTS / results, MOST_ROWS));
    /* Kept cells are text of any length. */
    if (stream->settings.keep)
        rows = smaller(rows, smaller(MOST_KEPT_ROWS, block_rows(stream->sheet.table.column_count)));
    if (stream->sheet.source)
        rows = smaller(rows, larger(FEWEST_ROWS, stream->sheet.count / FEWEST_BLOCKS));
    return larger(1, smaller(rows, stream->sheet.table.rows));
}

marq_status stream_open(Stream *stream, const marq_data *data, const marq_settings *settings,
                        bool with_targets) {
    marq_context *context = stream->context;
    stream->with_targets = with_targets;
    ledger_watch(context->comm, data->path && (marq_rank(context) == 0 || !stream->may_block));
    AGREE(context, take_settings(stream, data, settings, &context->error));
    TRY(open_sheet(stream, data));
    AGREE(context, open_series(stream, &context->error));
    stream->capacity = block_capacity(stream);
    return runner_open(context, &stream->settings, &stream->shown.core, stream->sheet.table.rows,
                       stream->capacity, &stream->runner);
}

marq_status stream_close(Stream *stream, marq_status status) {
    ledger_watch(stream->context->comm, false);
    runner_close(&stream->runner);
    carried_close(&stream->carried);
    sheet_close(&stream->sheet);
    arena_free(&stream->arena);
    return status;
}

/* Later rows learned from classes, not from their probabilities. */
static double as_target(const Model *model, const double *outputs, int k) {
    int count = model->network.outputs;
    if (model_classes(model))
        return winning_class(outputs, count) == (count == 1 ? 1 : k);
    return outputs[k] * model->output_scaling.spread[k] + model->output_scaling.centre[k];
}

static void feed_back(Stream *stream, int64_t row, const double *inputs) {
    const Model *model = &stream->model->core;
    double *targets = series_targets(&stream->coder.series, row);
    const double *outputs = NULL;
    for (int k = 0; k < model->network.outputs; k++) {
        if (!stream->settings.closed_loop && !isnan(targets[k]))
            continue;
        outputs = outputs ? outputs : predictor_row(&stream->feeder, inputs);
        targets[k] = as_target(model, outputs, k);
    }
}

/* Into row `n` of the room. */
static marq_status code_row(Stream *stream, const Coder *coder, int64_t n, int64_t row,
                            const double *cells) {
    TRY(set_code_row(&stream->room, n, coder, row, cells));
    if (stream->coder.feeds_back && row >= coder->series.depth)
        feed_back(stream, row, stream->room.inputs + n * coder->model->network.inputs);
    return MARQ_OK;
}

/* Rows that have been read, within the stream's block. */
typedef struct {
    Stream *stream;
    RowBlock rows;
} Coding;

static marq_status code_rows(void *user, Worker *worker, int64_t first, int64_t count) {
    Stream *stream = ((Coding *)user)->stream;
    RowBlock rows = ((Coding *)user)->rows;
    Coder coder = stream->coder;
    coder.error = &worker->error;
    for (int64_t n = first; n < first + count; n++)
        TRY(code_row(stream, &coder, rows.first + n - stream->block.first, rows.first + n,
                     rows.cells + n * rows.stride));
    return MARQ_OK;
}

static marq_status visit_own(void *user, RowBlock rows) {
    Stream *stream = user;
    const Model *model = &stream->model->core;
    Error *error = &stream->context->error;
    for (int64_t n = 0; stream->carried.count && n < rows.count; n++)
        TRY(carried_add(&stream->carried, rows.first + n - stream->block.first, rows.first + n,
                        rows.cells + n * rows.stride, error));
    /* A series is coded in order, which no work at all leaves to one worker. */
    double work = model_is_series(model) ? 0 : CODING_WORK * model->network.inputs;
    return runner_share(&stream->runner, rows.count, work, code_rows, &(Coding){stream, rows},
                        error);
}

static marq_status visit_past(void *user, int64_t row, const double *cells) {
    Stream *stream = user;
    return code_row(stream, &stream->past, 0, row, cells);
}

/* Fails, with no message, at a row that lacks a target. */
static marq_status visit_known(void *user, int64_t row, const double *cells) {
    const Placement *placement = user;
    (void)row;
    for (int k = 0; k < placement->target_count; k++)
        if (isnan(cells[placement->targets[k]]))
            return MARQ_BAD_INPUT;
    return MARQ_OK;
}

/* Reads the past of row `first`. Where that holds predictions, they depend on their own past, and
 * the series must be followed all the way from this rank's last block. */
static marq_status catch_up(Stream *stream, int64_t first, Error *error) {
    Sheet *sheet = &stream->sheet;
    int64_t from = larger(stream->followed, first - stream->coder.series.depth);
    if (stream->coder.feeds_back &&
        (stream->settings.closed_loop ||
         sheet_scan_rows(sheet, from, first - from, visit_known, &stream->placement, error)))
        from = stream->followed;
    return sheet_scan_rows(sheet, from, first - from, visit_past, stream, error);
}

static marq_status read_block(Stream *stream, int64_t first, int64_t count, Error *error) {
    RowSet *room = &stream->room;
    if (room->count == 0) {
        room->count = stream->capacity;
        set_take(room, &stream->model->core.network, stream->coder.weight != NULL, &stream->arena);
        TRY(arena_check(&stream->arena, error));
    }
    stream->block = *room;
    stream->block.first = first, stream->block.count = count;
    if (stream->sheet.source && model_is_series(&stream->model->core))
        TRY(catch_up(stream, first, error));
    stream->followed = first + count;
    return sheet_scan_blocks(&stream->sheet, first, count, visit_own, stream, error);
}

/* Whether the caller's rows are just the numbers that the workers take. */
static bool is_coded(const Stream *stream) {
    const Model *model = &stream->model->core;
    const marq_data *data = stream->sheet.data;
    if (data->path || stream->with_targets || stream->carried.count || stream->runner.backend ||
        model_is_series(model) || data->input_count != model->input_count)
        return false;
    for (int i = 0; i < model->input_count; i++)
        if (stream->placement.inputs[i] != i || model->inputs[i].category_count)
            return false;
    return true;
}

/* Such rows are read again only to count what is missing, and to refuse what is infinite. */
static marq_status produce_in_place(Stream *stream, Handler handler, int64_t first, int64_t count,
                                    Bytes *product) {
    const marq_data *data = stream->sheet.data;
    stream->block =
        (RowSet){count, first, .inputs = (double *)data->inputs + first * data->input_count};
    marq_status status = handler.produce(handler.user, product);
    if (runner_saw_gaps(&stream->runner))
        TRY(read_block(stream, first, count, &stream->context->error));
    return status;
}

/* Past the last row, the product is empty. */
static marq_status produce(Stream *stream, Handler handler, int64_t first, Bytes *product) {
    int64_t count = smaller(stream->capacity, stream->sheet.first + stream->sheet.count - first);
    product->size = 0;
    if (count <= 0)
        return MARQ_OK;
    if (is_coded(stream))
        return produce_in_place(stream, handler, first, count, product);
    TRY(read_block(stream, first, count, &stream->context->error));
    return handler.produce(handler.user, product);
}

/* Collective. Rank 0 takes each rank's product into its own, which has room for the largest. */
static marq_status collect(Comm *comm, Handler handler, Bytes *product) {
    marq_status status = MARQ_OK;
    for (int rank = 0; rank < comm_size(comm); rank++) {
        relay_to_first(comm, rank, product->data, &product->size);
        if (comm_rank(comm) == 0 && product->size > 0 && status == MARQ_OK)
            status = handler.consume(handler.user, product);
    }
    return status;
}

/* Collective. The lowest rank has the earliest rows, so a failure is the one that a single rank
 * would meet. One in consuming waits for the next agreement, so that the others can work on. */
static marq_status deal_blocks(Stream *stream, Comm *comm, Handler handler, Bytes *product) {
    const Sheet *sheet = &stream->sheet;
    Error *error = &stream->context->error;
    int64_t round = stream->capacity * comm_size(comm), own = stream->capacity * comm_rank(comm);
    marq_status status = MARQ_OK;
    for (int64_t first = sheet->first; first < sheet->first + sheet->count; first += round) {
        if (status == MARQ_OK)
            status = produce(stream, handler, first + own, product);
        double largest = (double)product->size;
        comm_reduce(comm, &largest, 1, COMM_MAX);
        if (status == MARQ_OK && comm_rank(comm) == 0)
            status = bytes_reserve(product, (size_t)largest - product->size, error);
        TRY(comm_agree(comm, status, error));
        status = collect(comm, handler, product);
    }
    return status;
}

marq_status stream_all(Stream *stream, Handler handler) {
    marq_context *context = stream->context;
    Bytes product = {0};
    Comm *comm = stream->sheet.source ? context->comm : context->solo;
    marq_status status = deal_blocks(stream, comm, handler, &product);
    bytes_free(&product);
    AGREE(context, status);
    coder_note_missing(context, &stream->coder);
    return MARQ_OK;
}

marq_status stream_add_matches(Stream *stream) {
    Rows rows = set_rows(&stream->block);
    rows.targets = stream->coder.target_count ? rows.targets : NULL;
    return finder_add(&stream->runner.finder, &rows, &stream->context->error);
}
