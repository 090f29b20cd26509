/* A report's figures of a network, gathered in two passes over the rows. The first surveys each
 * kind of rows, so that the figures can be planned, and the second fills them in. A lack of memory
 * is left in the arena. */
#ifndef MARQ_API_REPORT_FIGURES_H
#define MARQ_API_REPORT_FIGURES_H

#include "api/scores.h"
#include "io/report.h"

/* A row that has a weight above 0, and a target unless the model has none. */
typedef struct {
    RowKind kind;
    int64_t place; /* in the data; the rows of a test file follow */
    double weight;
    const double *inputs, *targets, *outputs; /* coded, in raw units */
} Sighting;

/* Of one kind of rows. */
typedef struct {
    Tally tally;
    marq_scores scores;
    int64_t count; /* of sightings */
    struct TargetSurvey *targets;
    struct ClassSurvey *classes;
} Survey;

/* Some of the rows, drawn at random. */
typedef struct {
    Shuffle order;
    int64_t seen;
    RowSet rows;
} Sample;

typedef struct {
    const Model *model;
    Report *report;
    Arena *arena;
    Survey surveys[ROW_KINDS];
    int *shown; /* a regression: the output of each of the report's targets */
    Sample sample;
} Figures;

/* What differs between a regression and a classifier. `plan` goes by the surveys of the kinds that
 * the report marks as plotted. */
typedef struct {
    void (*open)(Figures *, Survey *);
    void (*survey)(Figures *, const Sighting *);
    void (*plan)(Figures *);
    void (*add)(Figures *, const Sighting *);
} Gatherer;

extern const Gatherer TARGET_GATHERER, CLASS_GATHERER;

/* NULL for a stack, which has only sensitivities. */
static inline const Gatherer *figures_gatherer(const Figures *figures) {
    if (figures->model->target_count == 0)
        return NULL;
    return model_classes(figures->model) ? &CLASS_GATHERER : &TARGET_GATHERER;
}

/* For `count` sightings in all. */
void sample_open(Figures *figures, int64_t count);
void sample_add(Figures *figures, const Sighting *row);
/* Gives the report its sensitivities. */
marq_status sample_measure(Figures *figures, Error *error);

static inline void agreement_add_error(Agreement *set, const TargetFigures *target, double error,
                                       double weight) {
    int bin = axis_bin(&target->errors, target->bin_count, error);
    *(bin < 0 ? &set->beyond : &set->bins[bin]) += weight;
    set->mass += weight;
}

#endif
