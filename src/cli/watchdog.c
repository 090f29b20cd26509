/* MPI has no time-out, so a rank that freezes would leave the others waiting until the allocation
 * ends. A blocking collective cannot be left, which is why this ends the process from a thread. */
#include "cli/watchdog.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define VARIABLE "MARQ_MPI_TIMEOUT"

/* Each rank waits longer than the one before, so the launcher signals it before it speaks too. */
enum { DEFAULT_SECONDS = 1800, SECONDS_A_RANK = 3 };

static bool sleeps_a_second(Watchdog *watchdog) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    while (sem_timedwait(&watchdog->dismissed, &until) != 0)
        if (errno != EINTR)
            return true;
    return false;
}

/* It counts its own naps and not the clock's time, which runs on while a job is suspended. Another
 * rank may rightly read for as long again as this one has, as when it skips through gzip. */
static void *watch(void *argument) {
    Watchdog *watchdog = argument;
    int rank = watchdog->rank;
    for (int64_t seen = 0, seconds = 0, reading = 0; sleeps_a_second(watchdog);) {
        int64_t wait = marq_waiting(watchdog->context);
        seconds = wait != 0 && wait == seen ? seconds + 1 : 0;
        seen = wait;
        reading = progress_has_begun() ? 0 : reading + (seconds == 0);
        if (seconds - reading - (int64_t)SECONDS_A_RANK * rank < watchdog->seconds)
            continue;
        if (rank == 0 || !progress_signalled())
            (void)fprintf(stderr,
                          "marq: rank %d waited %lld s for the others: a rank or the network has "
                          "stalled. " VARIABLE " sets this limit, in seconds\n",
                          rank, (long long)seconds);
        _exit(MARQ_FAILED);
    }
    return NULL;
}

int watchdog_start(Watchdog *watchdog, Call *call) {
    const char *text = getenv(VARIABLE);
    char *end = NULL;
    *watchdog = (Watchdog){call->context, marq_rank(call->context),
                           .seconds = text ? strtol(text, &end, 10) : DEFAULT_SECONDS};
    if (text && (end == text || *end || watchdog->seconds < 0))
        return usage_error(call, VARIABLE " is '%s', not a whole number of seconds", text);
    watchdog->running = watchdog->seconds > 0 && marq_ranks(call->context) > 1 &&
                        sem_init(&watchdog->dismissed, 0, 0) == 0 &&
                        pthread_create(&watchdog->thread, NULL, watch, watchdog) == 0;
    return MARQ_OK;
}

void watchdog_stop(Watchdog *watchdog) {
    if (!watchdog->running)
        return;
    sem_post(&watchdog->dismissed);
    pthread_join(watchdog->thread, NULL);
}
