/* From the options of a search to its candidates, each a whole set of settings for training. */
#ifndef MARQ_API_CANDIDATES_H
#define MARQ_API_CANDIDATES_H

#include "api/context.h"

enum { MAX_CANDIDATES = 100000 };

typedef struct {
    marq_settings *settings; /* of each */
    int count;
    marq_settings first; /* the first candidate as it was given, before methods_settle */
    /* For each option that has several values or a range, the list of them as they were given. */
    json_t *varied;
} Candidates;

/* The whole grid, or a seeded sample of it, without repeats. The caller releases `varied`, after a
 * failure too. */
marq_status candidates_list(const marq_settings *settings, Arena *arena, Candidates *candidates,
                            Error *error);

/* Puts the candidate's varied options before the message of a failure, and returns `status`. */
marq_status candidate_blame(const Candidates *candidates, int candidate, marq_status status,
                            Error *error);

#endif
