#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"

static const double TERMINAL_SECONDS = 0.1;
/* A log's lines grow further apart as the run goes on, between these bounds. */
static const double LEAST_LOG_SECONDS = 2, MOST_LOG_SECONDS = 60;

/* Any thread may be given the signal. */
static atomic_bool interrupted;

static void interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

static void catch_signal(int signal_number, int flags) {
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART | flags};
    sigaction(signal_number, &action, NULL);
}

/* Until training began there was nothing to save, so these two simply ended the process. A second
 * Ctrl-C still does. */
static void catch_stops(void) {
    catch_signal(SIGINT, (int)SA_RESETHAND);
    catch_signal(SIGTERM, 0);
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
    if (progress->began == 0) {
        catch_stops();
        progress->began = wall_seconds();
    }
    double seconds = wall_seconds() - progress->began;
    if (progress->shown && seconds >= progress->next) {
        char line[96];
        (void)snprintf(line, sizeof line, "%" PRId64 " of %" PRId64 " fits done", done, planned);
        show_line(progress, line, seconds);
    }
    return interrupted;
}

static bool was_interrupted(void *user) {
    (void)user;
    return interrupted;
}

static bool observe(void *user, const marq_iteration *iteration) {
    Progress *progress = user;
    if (iteration->iteration == 0)
        catch_stops();
    if (progress->trace)
        marq_trace_add(progress->trace, iteration);
    if (progress->shown && iteration->seconds >= progress->next)
        show(progress, iteration);
    return interrupted;
}

static bool observe_pretraining(void *user, const marq_pretraining *at) {
    Progress *progress = user;
    if (at->epoch == 0)
        catch_stops();
    if (!progress->shown || at->seconds < progress->next)
        return interrupted;
    char layer[32] = "", error[32] = "", line[160];
    if (at->layer)
        (void)snprintf(layer, sizeof layer, " layer %d", at->layer);
    if (at->epoch)
        (void)snprintf(error, sizeof error, "  error %.4g", at->error);
    (void)snprintf(line, sizeof line, "%s%s  epoch %" PRId64 " of %" PRId64 "%s", at->stage, layer,
                   at->epoch, at->epochs, error);
    show_line(progress, line, at->seconds);
    return interrupted;
}

void progress_start(Progress *progress, Call *call) {
    *progress = (Progress){.shown = !call->quiet && marq_rank(call->context) == 0,
                           .terminal = isatty(STDERR_FILENO)};
    call->settings.progress = observe;
    call->settings.pretraining_progress = observe_pretraining;
    call->settings.search_progress = observe_search;
    call->settings.interrupted = was_interrupted;
    call->settings.user = progress;
    catch_signal(SIGUSR1, 0);
}

void progress_finish(const Progress *progress) {
    if (progress->open_line)
        (void)fputs("\r\033[K", stderr);
}
