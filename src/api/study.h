/* One call of marq_search. search.c leads it through study_rows.c, study_fits.c, study_scores.c and
 * study_results.c. Each group of ranks holds all rows, shared among its ranks. */
#ifndef MARQ_API_STUDY_H
#define MARQ_API_STUDY_H

#include "api/candidates.h"
#include "api/training.h"
#include "io/study_folder.h"
#include "search/ranking.h"
#include "som/som.h"

/* This rank's rows of a fold, as lists into the one table. SET_TEST is what the fold holds out. */
typedef struct {
    RowSet sets[SET_COUNT]; /* without inputs and targets */
    int64_t *index[SET_COUNT];
} Fold;

/* A scaling, fitted on one fold's training rows. */
typedef struct {
    const Fold *fold;
    Scaling inputs, outputs;
    double *fill;
    bool *constant; /* for each input */
    RawColumn *raw;
} Frame;

typedef struct {
    int weights;
    const Frame *frames; /* one for each fold; candidates that scale alike share them */
} Design;

typedef struct {
    marq_context *context;
    Comm *comm, *group; /* the context's is one or the other; see study_in_groups */
    marq_settings settings;
    Arena arena;
    const char *output;         /* the folder's path, or NULL */
    StudyFolder folder;         /* on rank 0, like the next two */
    json_t *description, *held; /* of this study, and of the one that was in the folder */

    /* Its training set is the table: all rows but the test rows, coded and not scaled. The final
     * model is fitted through it. */
    Training training;
    marq_data arrays;   /* this rank's share of the caller's arrays */
    int *groups;        /* for each row of the data, or NULL */
    uint8_t *final_set; /* for each row of the data: its SetName for the final model */
    int *fold_of;       /* for each row of the table, over all ranks */
    Fold *folds;
    Fold *whole_folds; /* for the candidates that hold no validation rows out, if any do not */
    double mass;
    uint64_t fingerprint;

    Candidates candidates;
    Design *designs;
    Backend *backend, *cpu; /* for fitting and for scoring */
    SomJob next_map;        /* the fit that was last prepared, if the candidates are maps */
    int round, rounds;
    Standing *standings; /* best first, after each round */
    FoldScore *scores;   /* candidates x folds, in the first group */
    json_t *ensemble;    /* its members and test scores, or NULL */

    /* On rank 0. */
    FitRecord *records; /* candidates x folds x restarts: the latest of each */
    int64_t fits, failed, resumed, iterations;
    int64_t done, planned; /* for the progress: fits that need not be made again count too */
    Error first_failure;
    marq_status writing;
    Error writing_error;

    bool keeps_states; /* this rank's group can see the folder */
    bool has_states;   /* an earlier run has left some */
    double synced;     /* the clock when the records were last put on the disk */
    Scribe scribe;
    pthread_mutex_t filing; /* held while a fit uses the scribe or HDF5 */

    double seconds;
    bool halted;
} Study;

/* Collective. Every group, or only the first, does `work` as if it were the whole job. */
marq_status study_in_groups(Study *study, bool first_only, marq_status (*work)(Study *));

/* Collective. Reads the data, deals it into folds, settles the candidates and fits the scalings. */
marq_status study_load(Study *study);
/* Collective in a group. Divides the table into the final model's training and validation rows. */
marq_status study_divide(Study *study);
Rows study_rows(const Study *study, const Frame *frame, SetName set);

/* Collective. Chooses the device, and runs all rounds unless it is halted. */
marq_status study_open_device(Study *study);
marq_status study_run(Study *study);
/* Reports the progress, and returns whether to stop. */
bool study_attend(void *study);
/* A model without weights, which shares the study's variables and scalings. */
marq_status study_shape_model(const Study *study, int candidate, int fold, Model *model,
                              Error *error);
/* On rank 0: the restarts of a candidate on a fold. */
FitRecord *study_restarts(const Study *study, int candidate, int fold);
/* On rank 0: the one among those that is of the same fit, or NULL if the study has no such fit. */
FitRecord *study_latest(const Study *study, const FitRecord *fit);

/* Collective, once the folder is open. */
void study_find_states(Study *study);
/* Collective in a group. The keeper of a fit that is about to start, or NULL. */
Keeper *study_keeper(Study *study, const FitRecord *record, Arena *arena);
/* On rank 0. Makes the records outlive a crash, and drops the states that they replace. */
marq_status study_sync(Study *study, bool idle, Error *error);

/* Collective in the first group. The first scores this round's entrants and ranks all candidates.
 * The second makes one model, in an empty one, of the best fits. */
marq_status study_rank(Study *study);
marq_status study_ensemble(Study *study, Model *ensemble);

/* Where the candidates are maps: the limits on those, Schedule.train, and one set's scores, whose
 * loss is the topographic error. */
marq_status study_check_maps(const Study *study, int candidate, Error *error);
marq_status study_fit_maps(void *user, const Feed *feed, double *seconds, Error *error);
marq_status study_score_map(Study *study, const Rows *rows, Model *model, marq_scores *scores);

static inline bool study_of_maps(const Study *study) {
    return study->candidates.settings->map != NULL;
}

/* On rank 0. */
json_t *study_json(const Study *study);
marq_status study_write_tables(Study *study);

#endif
