#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const double TERMINAL_SECONDS = 0.1;
/* A log's lines grow further apart as the run goes on, between these bounds. */
static const double LEAST_LOG_SECONDS = 2, MOST_LOG_SECONDS = 60;

/* Any thread may be given the signal. */
static atomic_bool interrupted, training, tells;

static void interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

static void leave(int signal_number) {
    (void)signal_number;
    static const char MESSAGE[] = "marq: stopped by a signal before training began\n";
    if (tells)
        (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    _exit(EXIT_INTERRUPTED);
}

static void catch_signal(int signal_number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | flags};
    sigaction(signal_number, &action, NULL);
}

/* The library asks this from when training begins. Until then there was nothing to save, so a
 * signal simply ended the process. A second Ctrl-C still does. */
static bool was_interrupted(void *user) {
    (void)user;
    if (!training) {
        catch_signal(SIGINT, interrupt, (int)SA_RESETHAND);
        catch_signal(SIGTERM, interrupt, 0);
        catch_signal(SIGUSR1, interrupt, 0);
    }
    training = true;
    return interrupted;
}

bool progress_has_begun(void) {
    return training;
}

bool progress_signalled(void) {
    return interrupted;
}

static void show_line(Progress *progress, const char *line, double seconds) {
    (void)fprintf(stderr, "%s%s  %.1f s%s", progress->terminal ? "\r" : "", line, seconds,
                  progress->terminal ? "\033[K" : "\n");
    progress->open_line = progress->terminal;
    double pause = fmin(fmax(seconds / 4, LEAST_LOG_SECONDS), MOST_LOG_SECONDS);
    progress->next = seconds + (progress->terminal ? TERMINAL_SECONDS : pause);
}

static void show(Progress *progress, const marq_iteration *at) {
    char loss[32] = "", validation[48] = "", damping[32] = "", line[160];
    if (at->iteration > 0 || !isnan(at->loss))
        (void)snprintf(loss, sizeof loss, "  loss %.4g", at->loss);
    if (!isnan(at->validation_loss))
        (void)snprintf(validation, sizeof validation, "  validation %.4g", at->validation_loss);
    if (at->damping > 0)
        (void)snprintf(damping, sizeof damping, "  damping %.2g", at->damping);
    (void)snprintf(line, sizeof line, "iteration %" PRId64 "%s%s%s", at->iteration, loss,
                   validation, damping);
    show_line(progress, line, at->seconds);
}

static bool observe_search(void *user, int64_t done, int64_t planned) {
    Progress *progress = user;
    bool stops = was_interrupted(user);
    if (progress->began == 0)
        progress->began = wall_seconds();
    double seconds = wall_seconds() - progress->began;
    if (progress->shown && seconds >= progress->next) {
        char line[96];
        (void)snprintf(line, sizeof line, "%" PRId64 " of %" PRId64 " fits done", done, planned);
        show_line(progress, line, seconds);
    }
    return stops;
}

static void recall(void *user, const marq_iteration *iteration) {
    const Progress *progress = user;
    if (progress->trace)
        marq_trace_add(progress->trace, iteration);
}

static bool observe(void *user, const marq_iteration *iteration) {
    Progress *progress = user;
    bool stops = was_interrupted(user);
    recall(user, iteration);
    if (progress->shown && iteration->seconds >= progress->next)
        show(progress, iteration);
    return stops;
}

static bool observe_pretraining(void *user, const marq_pretraining *at) {
    Progress *progress = user;
    bool stops = was_interrupted(user);
    if (!progress->shown || at->seconds < progress->next)
        return stops;
    char layer[32] = "", error[32] = "", line[160];
    if (at->layer)
        (void)snprintf(layer, sizeof layer, " layer %d", at->layer);
    if (at->epoch)
        (void)snprintf(error, sizeof error, "  error %.4g", at->error);
    (void)snprintf(line, sizeof line, "%s%s  epoch %" PRId64 " of %" PRId64 "%s", at->stage, layer,
                   at->epoch, at->epochs, error);
    show_line(progress, line, at->seconds);
    return stops;
}

void progress_start(Progress *progress, Call *call) {
    *progress = (Progress){.shown = !call->quiet && marq_rank(call->context) == 0,
                           .terminal = isatty(STDERR_FILENO)};
    call->settings.progress = observe;
    call->settings.pretraining_progress = observe_pretraining;
    call->settings.search_progress = observe_search;
    call->settings.interrupted = was_interrupted;
    call->settings.user = progress;
    call->settings.recall = recall;
    tells = marq_rank(call->context) == 0;
    catch_signal(SIGTERM, leave, 0);
    /* Standard input cannot be read again, so a warning waits until its rows are saved. */
    catch_signal(SIGUSR1, strcmp(call->operands[0], "-") == 0 ? interrupt : leave, 0);
}

const char *progress_stopper(const Call *call) {
    double limit = call->settings.wall_time;
    return !interrupted && limit > 0 && wall_seconds() - call->started >= limit ? "the wall time"
                                                                                : "a signal";
}

double wall_time_left(const Call *call) {
    double limit = call->settings.wall_time;
    return limit > 0 ? fmax(limit - (wall_seconds() - call->started), DBL_MIN) : 0;
}

void progress_hush(void) {
    tells = false;
}

void progress_finish(const Progress *progress) {
    if (progress->open_line)
        (void)fputs("\r\033[K", stderr);
}
