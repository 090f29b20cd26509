#include "api/carried.h"

#include <string.h>

#include "api/columns.h"
#include "io/number.h"

marq_status carried_open(Carried *carried, Sheet *sheet, const char *list, int64_t capacity,
                         Error *error) {
    const Source *table = &sheet->table;
    bool *chosen = TAKE(&sheet->arena, bool, table->column_count);
    *carried = (Carried){sheet, .places = TAKE(&sheet->arena, int, table->column_count)};
    TRY(arena_check(&sheet->arena, error));
    TRY(columns_choose(table, "keep", list, chosen, error));
    for (int c = 0; c < table->column_count; c++)
        if (chosen[c])
            carried->places[carried->count++] = c;
    carried->texts = TAKE(&sheet->arena, const char *, capacity * carried->count);
    return arena_check(&sheet->arena, error);
}

void carried_close(Carried *carried) {
    arena_free(&carried->arena);
}

/* The predictions keep their names, so a carried target needs another. */
static const char *own_name(const char *name, const Source *predicted, const Source *table,
                            Arena *arena) {
    bool taken = columns_find(predicted, name, 0) >= 0;
    while (taken && arena->refused == 0) {
        name = arena_format(arena, "actual_%s", name);
        taken = columns_find(predicted, name, 0) >= 0 || columns_find(table, name, 0) >= 0;
    }
    return name;
}

Column *carried_lead(const Carried *carried, const Column *predicted, int count, Arena *arena) {
    Column *columns = TAKE(arena, Column, carried->count + count);
    if (!columns)
        return NULL;
    Source after = {.column_count = count,
                    .columns =
                        memcpy(columns + carried->count, predicted, count * sizeof *columns)};
    for (int k = 0; k < carried->count; k++) {
        const Source *table = &carried->sheet->table;
        const char *name = table->columns[carried->places[k]].name;
        columns[k] = (Column){own_name(name, &after, table, arena), .kind = COLUMN_IDENTIFIER};
    }
    return columns;
}

/* For a cell whose text the reader does not have. */
static marq_status spell(Carried *carried, int64_t row, int place, double cell, const char **text,
                         Error *error) {
    const Column *column = &carried->sheet->table.columns[place];
    char numeral[NUMBER_SIZE] = "";
    if (fabs(cell) >= 0x1p53 && fabs(cell) <= 0x1p64)
        return sheet_refuse(carried->sheet, row, place, error,
                            "--keep cannot carry whole numbers of this size exactly");
    if (!isnan(cell))
        number_format(cell, numeral);
    *text = column->kind == COLUMN_CATEGORY && !isnan(cell) ? column->categories[(int)cell]
                                                            : arena_text(&carried->arena, numeral);
    return arena_check(&carried->arena, error);
}

marq_status carried_add(Carried *carried, int64_t n, int64_t row, const double *cells,
                        Error *error) {
    if (n == 0)
        arena_free(&carried->arena);
    for (int k = 0; k < carried->count; k++) {
        const char **text = &carried->texts[n * carried->count + k];
        int place = carried->places[k];
        TRY(carried->sheet->table.columns[place].text_place
                ? source_cell_text(carried->sheet->source, row, place, &carried->arena, text, error)
                : spell(carried, row, place, cells[place], text, error));
    }
    return MARQ_OK;
}
