#include "search/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "mpi/ledger.h"
#include "mpi/queue.h"

/* More fits than this would only take memory, since these fill any GPU. */
enum { MOST_GPU_JOBS = 1024 };

typedef struct {
    const Schedule *schedule;
    const Task *tasks;
    Queue *queue; /* on a group's first rank */
    bool stopped;
    marq_status status;
    Error error;
} Shift;

typedef struct {
    Arena arena; /* holds the ticket too */
    FitRecord record;
    const double *weights;
} Ticket;

/* A result on its way to rank 0. The text of a failure follows the weights. */
typedef struct {
    FitRecord record;
    double weights[];
} Report;

static void stop(Shift *shift) {
    shift->stopped = true;
    if (shift->queue)
        queue_halt(shift->queue);
}

static bool attend(void *user) {
    Shift *shift = user;
    if (shift->schedule->attend(shift->schedule->user))
        stop(shift);
    return shift->stopped || (shift->queue && queue_attend(shift->queue));
}

static marq_status issue(Shift *shift, int64_t fit, Job *job, marq_solver *solver, void **issued) {
    const Schedule *schedule = shift->schedule;
    Arena arena = {0};
    FitRecord record = {0};
    Ticket *ticket = TAKE(&arena, Ticket, 1);
    marq_status status = arena_check(&arena, &shift->error);
    if (status == MARQ_OK)
        status =
            schedule->prepare(schedule->user, fit, &arena, job, solver, &record, &shift->error);
    status = comm_agree(schedule->group, status, &shift->error);
    if (status == MARQ_OK && ticket)
        *ticket = (Ticket){arena, record, job->weights};
    else
        arena_free(&arena);
    *issued = ticket;
    return status;
}

static bool take(void *user, Job *job, marq_solver *solver, void **ticket) {
    Shift *shift = user;
    int64_t task = !attend(shift) && shift->queue ? queue_take(shift->queue) : -1;
    comm_broadcast(shift->schedule->group, &task, sizeof task);
    if (task < 0)
        return false;
    marq_status status = issue(shift, shift->tasks[task].fit, job, solver, ticket);
    if (status != MARQ_OK) {
        shift->status = status;
        stop(shift);
    }
    return status == MARQ_OK;
}

static void send_report(Shift *shift, const Ticket *ticket, const char *failure) {
    size_t weights = ticket->record.weight_count * sizeof(double);
    size_t text = strnlen(failure, sizeof(Error) - 1), bytes = sizeof(Report) + weights + text + 1;
    Report *report = calloc(1, bytes);
    if (!report) {
        shift->status = FAILURE(&shift->error, "out of memory");
        stop(shift);
        return;
    }
    report->record = ticket->record;
    memcpy(report->weights, ticket->weights, weights);
    memcpy((char *)report->weights + weights, failure, text);
    queue_give(shift->queue, report, bytes);
}

static void fill_record(FitRecord *record, const Outcome *outcome, const char *failure) {
    record->failed = failure != NULL;
    if (failure) {
        record->weight_count = 0;
        record->loss = NAN;
        return;
    }
    record->stop = outcome->stop;
    record->iterations = outcome->iterations;
    record->trials = outcome->trials;
    record->best_iteration = outcome->best_iteration;
    record->loss = outcome->loss;
    record->seconds = outcome->seconds;
}

static void give(void *user, void *issued, const Outcome *outcome, const char *failure) {
    Shift *shift = user;
    Ticket *ticket = issued;
    if (!failure && outcome->stop == MARQ_STOP_CANCELLED) {
        stop(shift);
    } else if (shift->queue) {
        Error divergence;
        if (!failure && outcome->stop == MARQ_STOP_DIVERGED) {
            error_set(&divergence, "training diverged; lower --%s", outcome->too_high);
            failure = divergence.message;
        }
        if (!failure && !isfinite(outcome->loss))
            failure = "the loss is not finite";
        fill_record(&ticket->record, outcome, failure);
        send_report(shift, ticket, failure ? failure : "");
    }
    Arena arena = ticket->arena;
    arena_free(&arena);
}

static void receive(void *user, const void *result, size_t bytes) {
    (void)bytes;
    const Schedule *schedule = ((const Shift *)user)->schedule;
    const Report *report = result;
    FitRecord record = report->record;
    schedule->record(schedule->user, &record, report->weights,
                     (const char *)(report->weights + record.weight_count));
}

int64_t schedule_width(bool on_host, int threads, int group_size, int groups, int64_t count) {
    int64_t width = group_size > 1 ? 1 : on_host ? threads : MOST_GPU_JOBS;
    return larger(1, smaller(width, pieces(count, groups)));
}

static Feed make_feed(Shift *shift, int64_t count) {
    const Schedule *schedule = shift->schedule;
    int ranks = comm_size(schedule->group);
    int threads = ranks > 1 || queue_allows_threads(schedule->comm) ? schedule->threads : 1;
    int64_t width = schedule_width(schedule->backend->device.is_host, threads, ranks,
                                   comm_size(schedule->comm) / ranks, count);
    return (Feed){
        take, give, attend, shift, schedule->train ? 1 : width, threads, schedule->memory};
}

static int by_cost(const void *left, const void *right) {
    const Task *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return (a->fit > b->fit) - (a->fit < b->fit);
}

/* Every group starts with a like hand, or the first to ask would take all the largest fits. */
static marq_status open_queue(Shift *shift, int64_t count, const Feed *feed, Arena *arena,
                              Queue **queue, Error *error) {
    const Schedule *schedule = shift->schedule;
    double *costs = TAKE(arena, double, count), dealt = (double)feed->most_jobs;
    TRY(comm_agree(schedule->comm, arena_check(arena, error), error));
    for (int64_t t = 0; t < count; t++)
        costs[t] = shift->tasks[t].cost;
    comm_reduce(schedule->comm, &dealt, 1, COMM_MIN);
    Work work = {.count = count,
                 .costs = costs,
                 .ranks = comm_size(schedule->group),
                 .dealt = (int64_t)dealt,
                 .most_bytes =
                     sizeof(Report) + schedule->most_weights * sizeof(double) + sizeof(Error),
                 .receive = receive,
                 .user = shift};
    return queue_open(schedule->comm, &work, queue, error);
}

static marq_status work(Shift *shift, int64_t count, Arena *arena, double *seconds, bool *halted,
                        Error *error) {
    const Schedule *schedule = shift->schedule;
    Feed feed = make_feed(shift, count);
    /* Fits that run together are not timed one by one. */
    if (!schedule->train && comm_size(schedule->group) == 1)
        ledger_lump(schedule->comm, ACTIVITY_SOLVING);
    Queue *queue = NULL;
    TRY(open_queue(shift, count, &feed, arena, &queue, error));
    shift->queue = comm_rank(schedule->group) == 0 ? queue : NULL;
    marq_status status =
        schedule->train ? schedule->train(schedule->user, &feed, seconds, error)
                        : train_many(schedule->group, schedule->backend, &feed, seconds, error);
    if (status != MARQ_OK) {
        stop(shift);
    } else if (shift->status != MARQ_OK) {
        status = shift->status;
        *error = shift->error;
    }
    *halted = queue_close(queue);
    return comm_agree(schedule->comm, status, error);
}

marq_status schedule_run(const Schedule *schedule, Task *tasks, int64_t count, double *seconds,
                         bool *halted, Error *error) {
    if (comm_rank(schedule->comm) == 0)
        qsort(tasks, (size_t)count, sizeof *tasks, by_cost);
    comm_broadcast(schedule->comm, tasks, count * sizeof *tasks);
    Shift shift = {.schedule = schedule, .tasks = tasks};
    Arena arena = {0};
    double spent = 0;
    Activity before = ledger_turn(schedule->comm, ACTIVITY_COMPUTE);
    marq_status status = work(&shift, count, &arena, &spent, halted, error);
    ledger_turn(schedule->comm, before);
    arena_free(&arena);
    TRY(status);
    comm_reduce(schedule->comm, &spent, 1, COMM_MAX);
    *seconds += spent;
    return MARQ_OK;
}
