/* A search's folder, which one process writes but for the states of fits; docs/search.md describes
 * its files. */
#ifndef MARQ_IO_STUDY_FOLDER_H
#define MARQ_IO_STUDY_FOLDER_H

#include <stdio.h>

#include "core/arena.h"
#include "core/record.h"

#define SAVED_ROWS_NAME "saved-rows.h5"

/* Starts as {0}. */
typedef struct {
    Arena arena;
    const char *path; /* NULL keeps only the weights, in a temporary file */
    FILE *fits, *weights;
    int64_t stored; /* weights */
} StudyFolder;

/* Changes nothing. Sets `*study` to the description of the study that the folder holds, or to NULL
 * if it is empty or does not exist. Refuses a folder that holds anything else. */
marq_status folder_survey(StudyFolder *folder, const char *path, const char **study, Error *error);

/* Makes the folder, and stores the description unless it is NULL. Close it after a failure too. */
marq_status folder_open(StudyFolder *folder, const char *study, Error *error);
void folder_close(StudyFolder *folder);

/* The path of a file in the folder. Leaves a lack of memory in its arena. */
const char *folder_file(StudyFolder *folder, const char *name);

/* Sets record->weights_at. The record outlives a kill as soon as this returns. */
marq_status folder_append(StudyFolder *folder, FitRecord *record, const double *weights,
                          const char *failure, Error *error);
/* Makes all records outlive a crash of the machine too. */
marq_status folder_sync(StudyFolder *folder, Error *error);

/* Calls `visit` with each record of a round that is whole, its weights included. */
marq_status folder_replay(StudyFolder *folder, int round,
                          void (*visit)(void *user, const FitRecord *record), void *user,
                          Error *error);
marq_status folder_read_weights(const StudyFolder *folder, const FitRecord *record, double *weights,
                                Error *error);

/* The checkpoints of fits under way. These four are for any process. */
bool folder_is_visible(const char *path);
bool folder_has_states(const char *path);
void folder_admit_states(const char *path);
const char *folder_state_path(const char *path, const FitRecord *fit, Arena *arena);
/* Removes those of the fits that are done. If all processes are `idle`, it tidies up too. */
void folder_sweep_states(const StudyFolder *folder,
                         bool (*is_done)(void *user, const FitRecord *fit), void *user, bool idle);

#endif
