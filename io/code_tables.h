/* A blueprint's numbers and names, as the constant tables that io/templates reads in any language.
 */
#ifndef MARQ_IO_CODE_TABLES_H
#define MARQ_IO_CODE_TABLES_H

#include <stdio.h>

#include "io/blueprint.h"

typedef enum { TABLE_REAL, TABLE_INTEGER, TABLE_BYTE } TableType;

typedef struct CodeTable CodeTable;

/* How a language spells a table. */
typedef struct {
    const char *suffix[2]; /* of a real constant in float64, and in float32 */
    const char *line_end;  /* within a statement */
    int statement_lines;   /* the most, or 0 for no limit */
    /* Opens the statement that gives `count` entries, from the table's next one on. */
    void (*open)(const CodeTable *table, int64_t count);
    const char *close;
} Spelling;

struct CodeTable {
    const Blueprint *blueprint;
    const Spelling *spelling;
    FILE *stream; /* NULL while the entries are only counted */
    const char *name;
    TableType type;
    int64_t size, next;
};

void code_write_tables(const Blueprint *blueprint, const Spelling *spelling, FILE *stream);

#endif
