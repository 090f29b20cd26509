/* The start-up table, and the summary of where the time went. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/members.h"

enum { MOST_LINES = 8, CELL_SIZE = 160 };
enum { RANKS, HOST, DEVICE, THREADS, ROWS, ROW_MEMORY, WORKING_MEMORY, COLUMNS };
/* One rank that plans for less than this shows no table. */
static const double NOTABLE_BYTES = 100e6;
/* A rank that computes for this many times the mean is named. */
static const double STRAGGLING = 1.2;

typedef struct {
    double least, most;
} Range;

/* A rank, or all ranks that are alike. */
typedef struct {
    const json_t *first, *last;
    size_t first_rank, last_rank, count;
    Range threads, rows, row_bytes, working_bytes;
} Line;

typedef char Cells[COLUMNS][CELL_SIZE];

static void widen(Range *range, double value, bool first) {
    *range = first ? (Range){value, value}
                   : (Range){fmin(range->least, value), fmax(range->most, value)};
}

static void add_rank(Line *line, const json_t *rank, size_t index) {
    bool first = line->count++ == 0;
    if (first)
        line->first = rank, line->first_rank = index;
    line->last = rank, line->last_rank = index;
    widen(&line->threads, number(rank, "threads"), first);
    widen(&line->rows, number(rank, "rows"), first);
    widen(&line->row_bytes, number(rank, "row_bytes"), first);
    widen(&line->working_bytes, number(rank, "planned_bytes"), first);
}

static bool are_alike(const json_t *first, const json_t *second) {
    return strcmp(text(first, "device_name"), text(second, "device_name")) == 0 &&
           strcmp(text(first, "held"), text(second, "held")) == 0;
}

/* The last line takes in all further kinds. Returns how many lines there are. */
static int make_lines(const json_t *ranks, Line lines[MOST_LINES]) {
    bool grouped = json_array_size(ranks) > MOST_LINES;
    int count = 0;
    for (size_t r = 0; r < json_array_size(ranks); r++) {
        const json_t *rank = json_array_get(ranks, r);
        int at = grouped ? 0 : count;
        while (at < count && at < MOST_LINES - 1 && !are_alike(lines[at].first, rank))
            at++;
        add_rank(&lines[at], rank, r);
        count += at == count;
    }
    return count;
}

static void write_range(char *cell, Range range) {
    (void)snprintf(cell, CELL_SIZE, range.least == range.most ? "%.0f" : "%.0f-%.0f", range.least,
                   range.most);
}

static void write_bytes(char *cell, double bytes, const char *remark) {
    static const char *const UNITS[] = {"kB", "MB", "GB", "TB"};
    int unit = 0;
    for (bytes /= 1000; bytes >= 999.5 && unit < 3; unit++)
        bytes /= 1000;
    (void)snprintf(cell, CELL_SIZE, "%.3g %s%s%s", bytes, UNITS[unit], *remark ? ", " : "", remark);
}

static void write_line(const Line *line, Cells cells) {
    if (line->last_rank - line->first_rank < line->count)
        write_range(cells[RANKS], (Range){(double)line->first_rank, (double)line->last_rank});
    else
        (void)snprintf(cells[RANKS], CELL_SIZE, "%zu from %zu", line->count, line->first_rank);
    const char *first = text(line->first, "host"), *last = text(line->last, "host");
    (void)snprintf(cells[HOST], CELL_SIZE, strcmp(first, last) ? "%s ... %s" : "%s", first, last);
    const char *gpu = line->count == 1 ? text(line->first, "gpu") : "";
    (void)snprintf(cells[DEVICE], CELL_SIZE, *gpu ? "%s, %.12s" : "%s",
                   text(line->first, "device_name"), gpu);
    write_range(cells[THREADS], line->threads);
    write_range(cells[ROWS], line->rows);
    const char *held = text(line->first, "held");
    write_bytes(cells[ROW_MEMORY], line->row_bytes.most, strcmp(held, "resident") ? held : "");
    if (line->working_bytes.most > 0)
        write_bytes(cells[WORKING_MEMORY], line->working_bytes.most, "");
    else
        (void)snprintf(cells[WORKING_MEMORY], CELL_SIZE, "by fit");
}

static void print_table(Cells *table, int count) {
    int widths[COLUMNS] = {0};
    for (int line = 0; line < count; line++)
        for (int c = 0; c < COLUMNS - 1; c++)
            widths[c] = (int)fmax(widths[c], (double)strlen(table[line][c]));
    for (int line = 0; line < count; line++)
        for (int c = 0; c < COLUMNS; c++)
            (void)fprintf(stderr, "%-*s%s", widths[c], table[line][c], widths[c] ? "  " : "\n");
}

static const char *plural(double count) {
    return count == 1 ? "" : "s";
}

static void print_totals(const json_t *layout) {
    double ranks = (double)json_array_size(json_object_get(layout, "ranks"));
    double hosts = number(layout, "hosts"), gpus = number(layout, "gpus");
    (void)fprintf(stderr, "%.0f rank%s on %.0f host%s", ranks, plural(ranks), hosts, plural(hosts));
    if (gpus > 0)
        (void)fprintf(stderr, " and %.0f GPU%s", gpus, plural(gpus));
    const char *transport = text(layout, "transport");
    (void)fputs(strcmp(transport, "nccl") == 0  ? "; sums go through NCCL\n"
                : strcmp(transport, "mpi") == 0 ? "; sums go through MPI\n"
                                                : "\n",
                stderr);
}

void print_layout(void *user, const char *json) {
    (void)user;
    json_t *layout = json_loads(json, 0, NULL);
    const json_t *ranks = json_object_get(layout, "ranks");
    Line lines[MOST_LINES] = {0};
    Cells table[MOST_LINES + 1] = {
        {"rank", "host", "device", "threads", "rows", "data", "working memory"}};
    int count = make_lines(ranks, lines);
    for (int line = 0; line < count; line++)
        write_line(&lines[line], table[line + 1]);
    if (json_array_size(ranks) > 1 || strcmp(text(lines->first, "held"), "resident") != 0 ||
        lines->row_bytes.most + lines->working_bytes.most >= NOTABLE_BYTES) {
        print_totals(layout);
        print_table(table, count + 1);
    }
    json_decref(layout);
}

static void print_straggler(const json_t *ranks, double mean) {
    size_t slowest = 0;
    for (size_t r = 1; r < json_array_size(ranks); r++)
        if (number(json_array_get(ranks, r), "compute") >
            number(json_array_get(ranks, slowest), "compute"))
            slowest = r;
    const json_t *rank = json_array_get(ranks, slowest);
    if (number(rank, "compute") > fmax(STRAGGLING * mean, mean + 1))
        printf("slowest     rank %zu on %s computed for %.3g s\n", slowest, text(rank, "host"),
               number(rank, "compute"));
}

void print_spending(const json_t *result) {
    const json_t *time = json_object_get(result, "time");
    if (!time)
        return;
    printf("time        input %.3g s, compute", number(time, "input"));
    const json_t *lumped = json_object_get(time, "in_compute");
    for (size_t i = 0; i < json_array_size(lumped); i++)
        printf(" and %s", json_string_value(json_array_get(lumped, i)));
    printf(" %.3g s", number(time, "compute"));
    for (const char *const *part = (const char *[]){"solving", "communication", NULL}; *part;
         part++)
        if (number(time, *part) > 0)
            printf(", %s %.3g s", *part, number(time, *part));
    printf(", other %.3g s\n", number(time, "other"));
    print_straggler(json_object_get(json_object_get(result, "layout"), "ranks"),
                    number(time, "compute"));
}
