/* Compares the ways of finishing a pending source with plain reading. For unit and fuzz tests. */
#ifndef MARQ_TESTS_PENDING_H
#define MARQ_TESTS_PENDING_H

#include <stdio.h>

#include "io/pending.h"

static inline void record_text(Bytes *record, const char *text) {
    Error error;
    (void)bytes_add(record, text ? text : "", text ? strlen(text) + 1 : 1, &error);
}

static inline void record_columns(Bytes *record, const Source *source) {
    record_text(record, (char[]){(char)('0' + source->order), 0});
    for (const Column *c = source->columns; c < source->columns + source->column_count; c++) {
        record_text(record, (char[]){(char)('0' + c->kind), 0});
        for (int k = 0; k < c->category_count; k++)
            record_text(record, c->categories[k]);
    }
}

static inline marq_status record_rows(Bytes *record, Bytes *cells, Source *source, Error *error) {
    size_t size = source->column_count * sizeof(double);
    for (int64_t row = 0; row < source->rows; row++, cells->size += size) {
        TRY(bytes_reserve(cells, size, error));
        TRY(source_read(source, row, 1, (double *)(cells->data + cells->size), error));
        char place[sizeof(Error)];
        source_locate(source, row, place, sizeof place);
        record_text(record, place);
        Arena arena = {0};
        const char *text = NULL;
        for (int j = 0; j < source->column_count; j++)
            if (source->columns[j].text_place &&
                !source_cell_text(source, row, j, &arena, &text, error))
                record_text(record, text);
        arena_free(&arena);
    }
    return MARQ_OK;
}

/* All that a source says, or its message. */
typedef struct {
    Bytes columns, rest, cells;
} Account;

static inline Account give_account(Source *source, marq_status status, Error *error) {
    Account account = {0};
    if (status != MARQ_OK || record_rows(&account.rest, &account.cells, source, error) != MARQ_OK) {
        record_text(&account.rest, error->message);
        return account;
    }
    record_columns(&account.columns, source);
    for (int j = 0; j < source->column_count; j++) {
        record_text(&account.rest, source->columns[j].problem);
        record_text(&account.rest, source->columns[j].has_missing ? "?" : "");
    }
    for (int i = 0; i < source->note_count; i++)
        record_text(&account.rest, source->notes[i]);
    return account;
}

static inline bool same_bytes(Bytes a, Bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline void free_account(Account *account) {
    bytes_free(&account->columns);
    bytes_free(&account->rest);
    bytes_free(&account->cells);
}

/* Closes the source. */
static inline bool has_account(Source *source, marq_status status, Error *error, Account expected) {
    Account account = give_account(source, status, error);
    bool same = same_bytes(account.columns, expected.columns) &&
                same_bytes(account.rest, expected.rest) &&
                same_bytes(account.cells, expected.cells);
    free_account(&account);
    source_close(source);
    return same;
}

static inline bool joins_alike(Source *source, int parts, Account expected) {
    Bytes found = {0};
    Error error;
    bool sound = true;
    for (int part = 0; part < parts; part++)
        sound &= pending_survey(source, part, parts, &found);
    marq_status status = sound ? pending_join(source, found.data, (int64_t)found.size, &error)
                               : pending_finish(source, &error);
    bytes_free(&found);
    return has_account(source, status, &error, expected);
}

typedef struct {
    Account account;
    int width;
} Poured;

static inline marq_status keep_poured(void *user, const double *cells, int64_t count,
                                      Error *error) {
    Poured *poured = user;
    return bytes_add(&poured->account.cells, cells, count * poured->width * sizeof *cells, error);
}

/* Where the guess proves right, the rows that were poured must be the source's. */
static inline bool pours_alike(Source *source, Account expected) {
    Poured poured = {.width = source->column_count};
    Source guess;
    Error error;
    marq_status status = pending_guess(source, &guess, &error);
    if (status == MARQ_OK) {
        record_columns(&poured.account.columns, &guess);
        status = pending_pour(source, &guess, keep_poured, &poured, &error);
    }
    Bytes cells = poured.account.cells;
    cells.size = cells.size < expected.cells.size ? cells.size : expected.cells.size;
    bool right = !same_bytes(poured.account.columns, expected.columns) ||
                 same_bytes(cells, (Bytes){expected.cells.data, .size = cells.size});
    free_account(&poured.account);
    return has_account(source, status, &error, expected) && right;
}

static inline bool reads_alike_when_pending(const char *path, SourceOptions options, int parts) {
    Source *source = NULL;
    Error error;
    marq_status status = source_open(path, &options, &source, &error);
    Account expected = give_account(source, status, &error);
    source_close(source);
    options.defers = true;
    bool alike = true;
    for (int way = 0; way < 2 && source_open(path, &options, &source, &error) == MARQ_OK; way++)
        if (!source->pending)
            source_close(source);
        else
            alike &= way ? pours_alike(source, expected) : joins_alike(source, parts, expected);
    free_account(&expected);
    return alike;
}

#endif
