/* What a report shows, and the writing of its page. Figures from rows are weighted by their
 * weights. */
#ifndef MARQ_IO_REPORT_H
#define MARQ_IO_REPORT_H

#include "core/model.h"
#include "io/plot_axis.h"

/* The rows that a figure tells apart. Each kind keeps its look throughout a page. */
typedef enum { TRAINING_ROWS, VALIDATION_ROWS, TEST_ROWS, GIVEN_ROWS, ROW_KINDS } RowKind;

enum {
    FEW_CLASSES = 26, /* so many can all be named */
    DENSITY_SIDE = 96,
    COURSE_STEPS = 640,
    MOST_FACTS = 12,
    MOST_REMARKS = 8
};

/* One target's predictions on one kind of rows. */
typedef struct {
    double rmse, r2;
    int64_t count, room;
    double *actual, *predicted; /* `count` of each, or else NULL and: */
    double *density;            /* DENSITY_SIDE lines, from the highest predictions down */
    double *bins;               /* of the errors */
    double mass, beyond;        /* of all rows, and of those in no bin */
} Agreement;

/* A classifier has one of these, with only the errors: 1 less the true class's output. */
typedef struct {
    const char *name;
    Axis values, errors;
    int bin_count;
    Agreement sets[ROW_KINDS];
    /* A series: the extent of the actual values, and then of the predicted ones, in each of
     * COURSE_STEPS equal parts of the file. Else NULL. */
    Range *course[2];
} TargetFigures;

typedef struct {
    int class;
    double *predicted; /* its rows of all kinds, by their predicted class */
} WorstClass;

typedef struct {
    int side;                 /* with fewer than the classes, neighbours share a cell */
    double *cells[ROW_KINDS]; /* true x predicted */
    int worst_count;          /* 0 with FEW_CLASSES */
    WorstClass *worst;
} Confusion;

typedef struct {
    int count, all; /* the inputs that are shown, most sensitive first, and how many there are */
    int64_t rows;
    bool has_categories;
    const char **names; /* ends with NULL */
    double *values;
    double *by_target; /* count x target_count, with several targets; else NULL */
} Sensitivities;

typedef struct {
    const char **options; /* a value for each of the search's option_names */
    const char *status;
    bool complete;
    double weights;
    double train[2], held_out[2], second[2]; /* each a mean and a standard deviation */
} SearchEntry;

typedef struct {
    int count;            /* 0 if the model is from no search */
    SearchEntry *entries; /* best first */
    int smallest, folds;
    int option_count; /* the first is the size: hidden, or map */
    const char **option_names;
} SearchFigures;

typedef struct {
    const Model *model;
    const char *title, *kind;
    const char *command, *command_remark;
    int fact_count, remark_count;
    const char *facts[MOST_FACTS][2];  /* a name and a text */
    const char *remarks[MOST_REMARKS]; /* on which rows were used; each a sentence or more */

    marq_measure measure; /* of the history's errors */
    int64_t best_iteration;
    marq_scores scores[ROW_KINDS]; /* no rows where there are none such */
    bool plotted[ROW_KINDS];       /* the rows were read, and so are in the figures below */
    bool weighted;

    int target_count; /* that are shown */
    TargetFigures *targets;
    /* A series: its rows, and the first of each kind, from 0. */
    int64_t course_rows, course_starts[ROW_KINDS];
    Confusion confusion;
    /* Each target's R², or each class's recall, where not all are shown; else NULL. */
    double *merits[ROW_KINDS];
    int merit_count;
    Sensitivities sensitivities;

    SearchFigures search;
    const double *given_hits; /* for each node of a map, or NULL */
} Report;

#define FOR_PLOTTED(report, kind)                                                                  \
    for (int kind = 0; kind < ROW_KINDS; kind++)                                                   \
        if ((report)->plotted[kind])

/* The file appears whole or not at all. */
marq_status report_write(const Report *report, const char *path, Error *error);

#endif
