/* Many jobs at once, which on a GPU share a pool. */
#include <string.h>

#include "run.h"

enum { JOBS = 48 };

/* Each of lm and br meets each solver, with and without geodesic acceleration. */
static marq_method method_for(int job) {
    return job < 18 ? MARQ_LM : job < 30 ? MARQ_BR : MARQ_CG + job % 4;
}

typedef struct {
    Problem problems[JOBS];
    Run runs[JOBS];
    bool failed[JOBS];
    int taken, given, attended, cancel_at;
} Queue;

static marq_solver solver_of(int job) {
    return job % 3 == 0   ? MARQ_SOLVER_DUAL
           : job % 3 == 1 ? MARQ_SOLVER_ITERATIVE
                          : MARQ_SOLVER_NORMAL;
}

static bool take(void *user, Job *job, marq_solver *solver, void **ticket) {
    Queue *queue = user;
    if (queue->taken == JOBS)
        return false;
    *solver = solver_of(queue->taken);
    *ticket = &queue->runs[queue->taken];
    *job = queue->runs[queue->taken++].job;
    return true;
}

static void give(void *user, void *ticket, const Outcome *outcome, const char *failure) {
    Queue *queue = user;
    Run *run = ticket;
    run->outcome = *outcome;
    queue->failed[run - queue->runs] = failure != NULL;
    queue->given++;
}

static bool attend(void *user) {
    Queue *queue = user;
    return queue->cancel_at > 0 && ++queue->attended >= queue->cancel_at;
}

/* Fits of different lengths, so that slots are reused. Job 5 overflows, and job 7 has no rows. */
static void fill_queue(Queue *queue) {
    *queue = (Queue){0};
    for (int job = 0, seed = 0; job < JOBS; seed++) {
        Problem *problem = &queue->problems[job];
        problem_random(problem, seed);
        if (!is_trainable(problem)) {
            problem_free(problem);
            continue;
        }
        run_prepare(&queue->runs[job], problem, 1 + job % 5, true);
        run_choose(&queue->runs[job], method_for(job));
        queue->runs[job].job.rules.geodesic = job % 2 && method_for(job) <= MARQ_BR;
        job++;
    }
    queue->runs[5].job.weights[queue->problems[5].network.weights - 1] = NAN;
    queue->runs[7].job.train.count = 0;
}

static void run_queue(Backend *backend, Queue *queue, int most_jobs, int cancel_at) {
    fill_queue(queue);
    queue->cancel_at = cancel_at;
    Feed feed = {take, give, attend, queue, most_jobs, .threads = 2};
    Comm *comm = attach_alone(backend);
    double seconds = 0;
    Error error;
    assert_ok(train_many(comm, backend, &feed, &seconds, &error), &error);
    detach_alone(comm);
    assert_int_equal(queue->given, queue->taken);
}

static void free_queue(Queue *queue) {
    for (int job = 0; job < JOBS; job++)
        problem_free(&queue->problems[job]);
}

static void check_equals_alone(Backend *backend, Queue *queue, int job) {
    Problem *problem = &queue->problems[job];
    const Run *batched = &queue->runs[job];
    Run alone;
    run_prepare(&alone, problem, 0, true);
    alone.job.rules = batched->job.rules;
    Comm *comm = attach_alone(backend);
    Plan plan;
    Error error;
    assert_ok(train_plan(comm, backend, &alone.job, solver_of(job), 0, &plan, &error), &error);
    assert_ok(train_run(comm, backend, &alone.job, &plan, &(Watch){0}, &alone.outcome, &error),
              &error);
    detach_alone(comm);
    assert_int_equal(batched->outcome.iterations, alone.outcome.iterations);
    assert_int_equal(batched->outcome.stop, alone.outcome.stop);
    assert_near(problem->name, batched->job.weights, alone.job.weights, problem->network.weights,
                1e-8);
}

void test_many_jobs(void **state) {
    static Queue few;
    static Queue all;
    Backend *backend = *(Backend **)*state;
    run_queue(backend, &few, 3, 0);
    run_queue(backend, &all, JOBS, 0);
    assert_int_equal(all.given, JOBS);
    for (int job = 0; job < JOBS; job++) {
        assert_int_equal(all.failed[job], job == 5 || job == 7);
        if (all.failed[job])
            continue;
        check_equals_alone(backend, &all, job);
        if (memcmp((void *)few.runs[job].job.weights, (void *)all.runs[job].job.weights,
                   sizeof(double) * all.problems[job].network.weights) != 0)
            fail_msg("job %d depends on its neighbours: %s", job, all.problems[job].name);
    }
    free_queue(&few);
    free_queue(&all);
    run_queue(backend, &few, 3, 2);
    assert_true(few.taken < JOBS);
    free_queue(&few);
}

static struct {
    void (*upload)(Device *, void *to, const void *host, size_t bytes);
    const void *watched;
    int uploads;
} spy;

static void count_upload(Device *device, void *to, const void *host, size_t bytes) {
    spy.uploads += host == spy.watched;
    spy.upload(device, to, host, bytes);
}

static marq_status open_no_pool(Backend *backend, int slots, FitSet **set, Error *error) {
    (void)backend;
    (void)slots;
    (void)set;
    return FAILURE(error, "minibatch jobs need no slots");
}

/* A CPU poses as a GPU, so that it goes through the pool too. */
static void run_watched(Backend *backend, Queue *queue, const void *watched) {
    Comm *comm = attach_alone(backend);
    Backend before = *backend;
    spy.upload = backend->device.upload;
    spy.watched = watched;
    spy.uploads = 0;
    backend->device.upload = count_upload;
    backend->device.is_host = false;
    backend->open_pool = open_no_pool;
    double seconds = 0;
    Error error;
    marq_status status =
        train_many(comm, backend, &(Feed){take, give, attend, queue, JOBS}, &seconds, &error);
    *backend = before;
    detach_alone(comm);
    assert_ok(status, &error);
}

void test_minibatch_jobs_share_their_rows(void **state) {
    enum { FIRST = JOBS - 3 };
    static Queue queue;
    Backend *backend = *(Backend **)*state;
    fill_queue(&queue);
    queue.taken = FIRST;
    for (int job = FIRST; job < JOBS; job++) {
        run_prepare(&queue.runs[job], &queue.problems[FIRST], 3, true);
        queue.runs[job].job.rules.method = MARQ_ADAM;
        queue.runs[job].job.minibatch = (Minibatch){MARQ_FLOAT64, .batch = 8, .momentum = 0.9};
    }
    const Job *first = &queue.runs[FIRST].job;
    run_watched(backend, &queue, first->train.inputs);
    assert_int_equal(spy.uploads, 1);
    for (int job = FIRST; job < JOBS; job++) {
        assert_int_equal(queue.runs[job].outcome.iterations, 3);
        assert_near("adam", queue.runs[job].job.weights, first->weights, first->network->weights,
                    0);
    }
    free_queue(&queue);
}
