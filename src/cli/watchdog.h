/* Ends the process if a run waits too long for the other ranks. */
#ifndef MARQ_CLI_WATCHDOG_H
#define MARQ_CLI_WATCHDOG_H

#include <pthread.h>
#include <semaphore.h>

#include "cli/cli.h"

typedef struct {
    const marq_context *context;
    int rank;
    int64_t seconds;
    bool running;
    pthread_t thread;
    sem_t dismissed;
} Watchdog;

int watchdog_start(Watchdog *watchdog, Call *call);
void watchdog_stop(Watchdog *watchdog);

#endif
