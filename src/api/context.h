/* What every public function works with: the ranks, the message, notes and the JSON result. */
#ifndef MARQ_API_CONTEXT_H
#define MARQ_API_CONTEXT_H

#include <jansson.h>

#include "core/model.h"
#include "mpi/comm.h"

struct marq_context {
    Comm *comm;
    Comm *job;  /* all ranks, even while `comm` is fewer */
    Comm *solo; /* this rank as a job of its own */
    Error error;
    Arena texts; /* of marq_set */
    char *json;
    void (*note)(void *user, const char *text);
    void *user;

    /* See usage.h. */
    bool announced;
    json_t *layout; /* on rank 0 */
    void (*show_layout)(void *user, const char *json);
    void *layout_user;
};

struct marq_model {
    Model core;
    const char *path; /* that it was loaded from, or NULL */
};

/* Collective: the status of the lowest rank that failed. */
marq_status context_agree(marq_context *context, marq_status status);
/* Collective: passes up a failure on any rank. */
#define AGREE(context, call) TRY(context_agree(context, call))

/* In between, collectives involve this rank alone. context_rejoin returns `status`. */
Comm *context_withdraw(marq_context *context);
marq_status context_rejoin(marq_context *context, Comm *job, marq_status status);

/* Collective: rank 0 does `work` as a job of one rank, and all get its status. */
marq_status context_on_first_rank(marq_context *context,
                                  marq_status (*work)(marq_context *, const void *),
                                  const void *argument);

void context_note(const marq_context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes `result` what marq_json returns, and releases it. */
marq_status context_publish(marq_context *context, json_t *result);

#endif
