/* Whether some rows are those that a model was trained or tested on, and where their file is. */
#ifndef MARQ_API_REPORT_LIKENESS_H
#define MARQ_API_REPORT_LIKENESS_H

#include "api/report.h"
#include "api/report_intake.h"

typedef enum {
    ROWS_ABSENT,
    ROWS_UNREADABLE,
    ROWS_DIFFER,
    ROWS_UNCERTAIN, /* the model records nothing to check them by */
    ROWS_UNDEALT,   /* the same rows, but which were held out is not known */
    ROWS_SAME
} Likeness;

/* Surveys an open intake as the model's TRAINING_ROWS, with those held out, or as the TEST_ROWS of
 * a file of their own. */
marq_status likeness_judge(Reporting *reporting, Intake *intake, RowKind kind, Likeness *likeness);

/* Looks for that file. The intake is left open and surveyed if it holds the same rows. */
marq_status likeness_find(Reporting *reporting, Intake *intake, RowKind kind, Likeness *likeness);

/* Its name when the model was made, or NULL. */
const char *recorded_path(const Reporting *reporting, RowKind kind);

#endif
