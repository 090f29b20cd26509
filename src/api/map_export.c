#include "api/export.h"
#include "api/hardware.h"
#include "api/map_rows.h"
#include "api/matching.h"
#include "api/recall.h"
#include "io/esom_writer.h"

typedef struct {
    Export *export;
    marq_data data;
    Sheet sheet;
    Coder coder;
    Backend *backend;
    Finder finder;
    RowSet block;
    int key_column; /* or -1, and then a row's key is its number from 0 */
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

static marq_status open_listing(Listing *listing) {
    Export *export = listing->export;
    marq_context *context = export->context;
    Sheet *sheet = &listing->sheet;
    Placement placement;
    TRY(choose_data(export, &listing->data));
    TRY(matching_open(context, export->model, &listing->data, &export->settings, NEED_LINES, sheet,
                      &placement));
    sheet->weight_column = -1;
    TRY(coder_open(export->model, sheet, placement, &listing->coder, &context->error));
    TRY(hardware_open(context, &export->settings, &listing->backend));
    TRY(finder_open(&listing->finder, listing->backend, export->model, sheet->count,
                    &context->error));
    for (int c = 0; c < sheet->table.column_count; c++)
        listing->key_column = sheet->table.columns[c].is_key ? c : listing->key_column;
    listing->block.count = listing->finder.replica.map.capacity;
    set_take(&listing->block, &export->model->network, false, &export->arena);
    listing->keys = TAKE(&export->arena, double, sheet->count);
    listing->nodes = TAKE(&export->arena, int, sheet->count);
    return arena_check(&export->arena, &context->error);
}

static marq_status list_row(void *user, int64_t row, const double *cells) {
    Listing *listing = user;
    int64_t n = row % listing->block.count;
    listing->keys[row] = listing->key_column < 0 ? (double)row : cells[listing->key_column];
    TRY(set_code_row(&listing->block, n, &listing->coder, row, cells));
    if (n + 1 < listing->block.count && row + 1 < listing->sheet.count)
        return MARQ_OK;
    Rows rows = set_rows(&listing->block);
    TRY(finder_match(&listing->finder, &rows, 0, n + 1, false, &listing->export->context->error));
    for (int64_t i = 0; i <= n; i++)
        listing->nodes[row - n + i] = listing->finder.matches[i].node;
    return MARQ_OK;
}

static marq_status write_listing(Listing *listing) {
    Export *export = listing->export;
    TRY(open_listing(listing));
    TRY(sheet_scan(&listing->sheet, list_row, listing, &export->context->error));
    coder_note_missing(export->context, &listing->coder);
    esom_write_winners(export->model, listing->keys, listing->nodes, listing->sheet.count,
                       export->stream);
    return MARQ_OK;
}

marq_status export_winners(Export *export) {
    Listing listing = {export, .key_column = -1};
    marq_status status = write_listing(&listing);
    finder_close(&listing.finder);
    hardware_close(&listing.backend);
    sheet_close(&listing.sheet);
    return status;
}
