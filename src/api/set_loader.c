/* sets_load: each block of a sheet is coded into the sets on all threads. */
#include "api/sets.h"

enum { MOST_PARTS = 16, PART_CELLS = 1 << 13 };

/* One thread's share of a block. */
typedef struct {
    _Alignas(64) int64_t next[SET_COUNT]; /* first its count of each set's rows, then their place */
    uint64_t hashes[SET_COUNT];
    marq_status status;
    Error error;
} Part;

typedef struct {
    const Coder *coder;
    const Split *split;
    RowSet *sets;
    int threads;
    int64_t filled[SET_COUNT];
    uint8_t *names; /* of the block's rows' sets */
    Part *parts;
} Loader;

static void name_and_count(const Split *split, int64_t first, int64_t count, uint8_t *names,
                           int64_t counts[SET_COUNT]) {
    split_name(split, first, count, names);
    for (int64_t n = 0; n < count; n++)
        counts[names[n]]++;
}

static void count_sets(const Loader *loader) {
    const Sheet *sheet = loader->coder->sheet;
    const Split *split = loader->split;
    bool whole = sheet->count == split->rows;
    int64_t counts[SET_COUNT] = {0}, end = whole ? 0 : sheet->count;
#pragma omp parallel for num_threads(loader->threads) reduction(+ : counts) if (loader->threads > 1)
    for (int64_t n = 0; n < end; n += MOST_SHUFFLED) {
        uint8_t names[MOST_SHUFFLED];
        name_and_count(split, sheet->first + n, smaller(MOST_SHUFFLED, end - n), names, counts);
    }
    for (int s = 0; s < SET_COUNT; s++)
        loader->sets[s].count += whole ? split->sizes[s] : counts[s];
}

static marq_status house_sets(marq_context *context, Loader *loader, Housing *housing) {
    const Coder *coder = loader->coder;
    const Network *network = &coder->model->network;
    double row_bytes = sizeof(double) * (network->inputs + network->outputs + !!coder->weight);
    Pager *pager = NULL;
    TRY(housing_admit(housing, context, (double)coder->sheet->count * row_bytes, &pager,
                      &context->error));
    for (int s = 0; s < SET_COUNT; s++) {
        if (loader->split->sizes[s] == 0)
            continue;
        loader->sets[s].pager = pager;
        TRY(set_house(&loader->sets[s], network, coder->weight != NULL, housing, &context->error));
    }
    loader->names = TAKE(&coder->sheet->arena, uint8_t, coder->sheet->block);
    loader->parts = TAKE(&coder->sheet->arena, Part, MOST_PARTS);
    return arena_check(&coder->sheet->arena, &context->error);
}

static void name_rows(const Loader *loader, RowBlock block, int p, int parts) {
    Part *part = &loader->parts[p];
    for (int s = 0; s < SET_COUNT; s++)
        part->next[s] = 0;
    int64_t first = share_start(block.count, p, parts),
            end = share_start(block.count, p + 1, parts);
    name_and_count(loader->split, block.first + first, end - first, loader->names + first,
                   part->next);
}

static void place_parts(Loader *loader, int parts) {
    for (int s = 0; s < SET_COUNT; s++) {
        for (Part *part = loader->parts; part < loader->parts + parts; part++) {
            int64_t count = part->next[s];
            part->next[s] = loader->filled[s];
            loader->filled[s] += count;
        }
    }
}

static marq_status code_rows(const Loader *loader, RowBlock block, int p, int parts) {
    Part *part = &loader->parts[p];
    Coder coder = *loader->coder;
    coder.error = &part->error;
    int64_t end = share_start(block.count, p + 1, parts);
    for (int64_t n = share_start(block.count, p, parts); n < end; n++) {
        int s = loader->names[n];
        int64_t place = part->next[s]++, row = block.first + n;
        TRY(set_code_row(&loader->sets[s], place, &coder, row, block.cells + n * block.stride));
        part->hashes[s] += set_hash_row(&loader->sets[s], place, &coder.model->network, row);
    }
    return MARQ_OK;
}

static void code_block(Loader *loader, RowBlock block, int parts) {
#pragma omp parallel num_threads(loader->threads) if (parts > 1)
    {
#pragma omp for
        for (int p = 0; p < parts; p++)
            name_rows(loader, block, p, parts);
#pragma omp single
        place_parts(loader, parts);
#pragma omp for nowait
        for (int p = 0; p < parts; p++)
            loader->parts[p].status = code_rows(loader, block, p, parts);
    }
}

static marq_status load_block(void *user, RowBlock block) {
    Loader *loader = user;
    int parts = (int)smaller(smaller(loader->threads, MOST_PARTS),
                             pieces(block.count * block.stride, PART_CELLS));
    Loader before = *loader;
    code_block(loader, block, parts);
    for (const Part *part = loader->parts; part < loader->parts + parts; part++) {
        if (part->status != MARQ_OK) {
            *loader->coder->error = part->error;
            return part->status;
        }
    }
    for (int s = 0; s < SET_COUNT; s++) {
        Rows rows = set_rows(&loader->sets[s]);
        rows_leave(&rows, before.filled[s], loader->filled[s]);
    }
    return MARQ_OK;
}

marq_status sets_load(marq_context *context, const Coder *coder, const Split *split,
                      Housing *housing, RowSet sets[SET_COUNT]) {
    Sheet *sheet = coder->sheet;
    /* A series' rows must be coded in order. */
    bool shared = sheet->count > sheet->block && !coder->series.rows;
    Loader loader = {coder, split, sets, .threads = shared ? housing->threads : 1};
    count_sets(&loader);
    for (int s = 0; s < SET_COUNT; s++)
        if (split->sizes[s] > 0)
            comm_offsets(context->comm, sets[s].count, &sets[s].first, &sets[s].total);
    AGREE(context, house_sets(context, &loader, housing));
    AGREE(context, sheet_scan_blocks(sheet, sheet->first, sheet->count, load_block, &loader,
                                     &context->error));
    for (int s = 0; s < SET_COUNT; s++) {
        for (int p = 0; p < MOST_PARTS; p++)
            sets[s].hash += loader.parts[p].hashes[s];
        if (split->sizes[s] > 0)
            sets[s].hash = hash_of_all(context->comm, sets[s].hash);
    }
    coder_note_missing(context, coder);
    return MARQ_OK;
}
