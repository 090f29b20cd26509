#include "api/export.h"
#include "api/map_rows.h"
#include "api/recall.h"
#include "api/stream.h"
#include "io/esom_writer.h"

typedef struct {
    Stream stream;
    marq_data data;
    double *predictions; /* of a block */
    int key_column;      /* or -1, and then a row's key is its number from 0 */
    double *keys;
    int *nodes;
} Listing;

/* The training file is read as it was then, unless the settings say otherwise. */
static marq_status recall_data(Export *export, const json_t *recorded, marq_data *data) {
    Error *error = &export->context->error;
    const char *path = recall_text(recorded, "data");
    if (!path || strcmp(path, "-") == 0)
        return BAD_INPUT(error,
                         "a .bm file lists the winners of some rows; give those with --data");
    data->path = arena_text(&export->arena, path);
    TRY(arena_check(&export->arena, error));
    TRY(recall_reading(&export->settings, recorded, &export->arena, error));
    context_note(export->context, "the rows are those of the training file; --data gives others");
    return marq_check_output(export->context, export->path, &data->path, 1);
}

static marq_status choose_data(Export *export, marq_data *data) {
    if (export->data)
        return *data = *export->data, MARQ_OK;
    json_t *recorded = json_loads(export->model->settings, 0, NULL);
    marq_status status = recall_data(export, recorded, data);
    json_decref(recorded);
    return status;
}

static marq_status list_block(void *user, Bytes *unused) {
    (void)unused;
    Listing *listing = user;
    Stream *stream = &listing->stream;
    const RowSet *block = &stream->block;
    TRY(map_predict(&stream->runner.finder, block, listing->predictions, &stream->context->error));
    for (int64_t n = 0, row = block->first; n < block->count; n++, row++) {
        listing->keys[row] = (double)row;
        listing->nodes[row] = map_predicted_node(&stream->model->core, listing->predictions, n);
    }
    return MARQ_OK;
}

static marq_status list_key(void *user, int64_t row, const double *cells) {
    Listing *listing = user;
    listing->keys[row] = cells[listing->key_column];
    return MARQ_OK;
}

static marq_status write_listing(Export *export, Listing *listing) {
    Error *error = &export->context->error;
    Stream *stream = &listing->stream;
    Sheet *sheet = &stream->sheet;
    TRY(choose_data(export, &listing->data));
    export->settings.layer = export->settings.jacobian = 0;
    TRY(stream_open(stream, &listing->data, &export->settings, false));
    listing->predictions =
        TAKE(&export->arena, double, map_prediction_width(export->model) * stream->capacity);
    listing->keys = TAKE(&export->arena, double, sheet->count);
    listing->nodes = TAKE(&export->arena, int, sheet->count);
    TRY(arena_check(&export->arena, error));
    TRY(stream_all(stream, (Handler){list_block, .user = listing}));
    for (int c = 0; c < sheet->table.column_count; c++)
        listing->key_column = sheet->table.columns[c].is_key ? c : listing->key_column;
    if (listing->key_column >= 0)
        TRY(sheet_scan(sheet, list_key, listing, error));
    esom_write_winners(export->model, listing->keys, listing->nodes, sheet->count, export->stream);
    return MARQ_OK;
}

marq_status export_winners(Export *export) {
    marq_model map = {.core = *export->model};
    Listing listing = {{export->context, .model = &map, .lines_up = true}, .key_column = -1};
    return stream_close(&listing.stream, write_listing(export, &listing));
}
