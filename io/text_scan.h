/* Splits delimited text, whose lines all end with LF, into records and cells. */
#ifndef MARQ_IO_TEXT_SCAN_H
#define MARQ_IO_TEXT_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "io/number.h"

/* As delimiters: runs of spaces and tabs, and none, for a file of one column. */
enum { BLANKS = ' ', NO_DELIMITER = '\n' };

enum { SHOWN_SIZE = 48 }; /* of a cell in a message */
enum { SURE_DECIMALS = 4 };

typedef struct {
    char delimiter, decimal;
    bool doubts_points;       /* the rest of the file must show that they are decimal marks */
    const char *const *codes; /* further texts that mean a missing cell */
    int code_count;
    const double *number_codes; /* and further numbers */
    int number_code_count;
    bool fortran[SURE_DECIMALS]; /* the file has numbers like 0.12E+05 with so many decimals */
} Dialect;

/* One line, or several if a quoted cell holds line ends. `end` points at the last LF. */
typedef struct {
    const char *start, *end;
    int64_t line;
} Record;

typedef enum {
    RECORD_CELLS,
    RECORD_EMPTY, /* nothing but blanks and delimiters */
    RECORD_COMMENT,
    RECORD_NONE,       /* the text ends before the line does */
    RECORD_OPEN_QUOTE, /* the text ends within quotes */
    RECORD_STRAY_QUOTE /* a quote spans lines and closes in the middle of a cell */
} RecordKind;

typedef struct {
    const char *at, *end;
    int64_t line;
} Cursor;

/* Moves the cursor only past a whole record: one of the first three kinds. */
RecordKind next_record(Cursor *cursor, char delimiter, Record *record);

/* Without its padding and its outer quotes. */
typedef struct {
    const char *text;
    size_t length;
    bool quoted;
} Cell;

typedef struct {
    const char *at; /* NULL after the last cell */
    const char *end;
    char delimiter;
} Cells;

Cells cells_of(const Record *record, char delimiter);
bool next_cell(Cells *cells, Cell *cell);
/* Reads up to `most` cells that are plain numbers, as number_run does and with its margins. */
static inline int next_numbers(Cells *cells, char decimal, int most, double *values) {
    if (!most || !cells->at)
        return 0;
    int count = number_run(&cells->at, cells->delimiter, decimal, most, values);
    cells->at = cells->at > cells->end ? NULL : cells->at;
    return count;
}
int64_t count_cells(const Record *record, char delimiter);

typedef enum { CELL_MISSING, CELL_NUMBER, CELL_WORD } CellKind;

/* An infinity, spelt out or too large, is a CELL_NUMBER. */
CellKind cell_value(Cell cell, const Dialect *dialect, double *value);
bool is_number_code(double value, const Dialect *dialect);
/* Its decimals, if the cell is a mantissa as Fortran writes one and then four bytes, or
 * else 0. It must be longer than four bytes. */
int fortran_decimals(Cell cell);
bool cell_is(Cell cell, const char *word);
/* Copies as many whole characters as fit, with doubled quotes made single. False if not all did. */
bool cell_copy(Cell cell, char *text, size_t size);

#endif
