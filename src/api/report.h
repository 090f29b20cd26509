/* One call of marq_report, on rank 0. report.c leads it through the other report_*.c, each of which
 * fills in part of the Report. */
#ifndef MARQ_API_REPORT_H
#define MARQ_API_REPORT_H

#include <string.h>

#include "api/recall.h"
#include "io/report.h"

typedef struct {
    marq_context *context;
    const marq_model *source;
    const Model *model;     /* its core */
    const char *model_path; /* or NULL */
    const marq_data *data;  /* or NULL */
    marq_settings settings;
    const char *path;

    Arena arena;
    json_t *recorded, *result, *origin; /* the model's own records; the last may be NULL */
    const char *folder;                 /* of the search that made the model, or NULL */
    json_t *study;                      /* its description */
    Report report;
} Reporting;

/* The keys of a model's result, for each kind of rows that it can have. */
extern const char *const RESULT_KEYS[GIVEN_ROWS];

static inline bool report_from_search(const Reporting *reporting) {
    const char *command = recall_text(reporting->origin, "command");
    return command && strcmp(command, "search") == 0;
}

/* Adds to what the page says of its rows. */
void report_remark(Reporting *reporting, const char *text);

/* Sets `folder`, `study` and the search's figures, if the model lies in its search's folder. */
marq_status report_read_search(Reporting *reporting);
/* Then gives each of the data's rows its SetName in the search's final fit. */
marq_status report_read_sets(Reporting *reporting, uint8_t **sets, int64_t *rows);

/* These need no rows. They leave a lack of memory in the arena. */
void report_describe(Reporting *reporting);
void report_spell_command(Reporting *reporting);

/* The figures that do. */
marq_status report_use_rows(Reporting *reporting);

#endif
