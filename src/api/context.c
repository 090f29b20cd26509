#include "api/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "mpi/ledger.h"

const char *marq_version(void) {
    return MARQ_VERSION;
}

static marq_status finish_opening(marq_context *context) {
    context->job = context->comm;
    return context_agree(context, comm_open(&context->solo, true, &context->error));
}

marq_status marq_open(marq_context **opened, bool alone) {
    marq_context *context = *opened = calloc(1, sizeof *context);
    TRY(context ? comm_open(&context->comm, alone, &context->error) : MARQ_FAILED);
    return finish_opening(context);
}

marq_status marq_open_on(marq_context **opened, int communicator) {
    marq_context *context = *opened = calloc(1, sizeof *context);
    TRY(context ? comm_open_on(&context->comm, communicator, &context->error) : MARQ_FAILED);
    return finish_opening(context);
}

void marq_close(marq_context *context) {
    if (!context)
        return;
    comm_close(context->solo);
    comm_close(context->comm);
    arena_free(&context->texts);
    free(context->json);
    json_decref(context->layout);
    free(context);
}

int marq_rank(const marq_context *context) {
    return comm_rank(context->comm);
}

int marq_ranks(const marq_context *context) {
    return comm_size(context->comm);
}

const char *marq_message(const marq_context *context) {
    return context ? context->error.message : "out of memory";
}

bool marq_should_report(const marq_context *context) {
    return !context || !context->comm || comm_reports(context->comm);
}

const char *marq_json(const marq_context *context) {
    return context->json ? context->json : "{}";
}

void marq_on_note(marq_context *context, void (*note)(void *user, const char *text), void *user) {
    context->note = note;
    context->user = user;
}

void marq_on_layout(marq_context *context, void (*show)(void *user, const char *json), void *user) {
    context->show_layout = show;
    context->layout_user = user;
}

int64_t marq_waiting(const marq_context *context) {
    return ledger_wait_number(context->job);
}

marq_status context_agree(marq_context *context, marq_status status) {
    marq_status agreed = comm_agree(context->comm, status, &context->error);
    return agreed != MARQ_OK ? agreed : status;
}

Comm *context_withdraw(marq_context *context) {
    Comm *job = context->comm;
    context->comm = context->solo;
    return job;
}

marq_status context_rejoin(marq_context *context, Comm *job, marq_status status) {
    context->comm = job;
    return status;
}

marq_status context_on_first_rank(marq_context *context,
                                  marq_status (*work)(marq_context *, const void *),
                                  const void *argument) {
    marq_status status = MARQ_OK;
    if (marq_rank(context) == 0) {
        Comm *job = context_withdraw(context);
        status = context_rejoin(context, job, work(context, argument));
    }
    return context_agree(context, status);
}

void context_note(const marq_context *context, const char *format, ...) {
    if (!context->note || marq_rank(context) != 0)
        return;
    char text[2 * sizeof context->error.message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    context->note(context->user, text);
}

marq_status context_publish(marq_context *context, json_t *result) {
    free(context->json);
    context->json = json_dumps(result, 0);
    json_decref(result);
    return context->json ? MARQ_OK : FAILURE(&context->error, "out of memory for the result");
}
