/* Many jobs, fed one by one: side by side on a CPU's cores, or in turn. */
#include <pthread.h>
#include <stdatomic.h>

#include "core/clock.h"
#include "train/pool.h"
#include "train/room.h"

/* What the threads of a rank share. */
typedef struct {
    const Feed *feed;
    Backend *backend;
    pthread_mutex_t feeding; /* held during a call of the feed */
    atomic_bool cancelled;

    pthread_mutex_t counting; /* guards `held` */
    pthread_cond_t freed;
    double memory, held; /* bytes: for all jobs together, and of those under way */
} Shop;

typedef struct {
    Job job;
    marq_solver solver;
    void *ticket;
    Outcome outcome;
    Error error;
} Order;

static bool take(Shop *shop, Order *order) {
    *order = (Order){0};
    pthread_mutex_lock(&shop->feeding);
    bool taken = !shop->cancelled &&
                 shop->feed->take(shop->feed->user, &order->job, &order->solver, &order->ticket);
    pthread_mutex_unlock(&shop->feeding);
    return taken;
}

static void give(Shop *shop, const Order *order, marq_status status) {
    pthread_mutex_lock(&shop->feeding);
    shop->feed->give(shop->feed->user, order->ticket, &order->outcome,
                     status == MARQ_OK ? NULL : order->error.message);
    if (order->outcome.stop == MARQ_STOP_CANCELLED)
        shop->cancelled = true;
    pthread_mutex_unlock(&shop->feeding);
}

/* A thread that finds the feed busy trains on. */
static bool attend(void *user) {
    Shop *shop = user;
    if (shop->cancelled || pthread_mutex_trylock(&shop->feeding) != 0)
        return shop->cancelled;
    bool cancelled = shop->feed->attend(shop->feed->user);
    pthread_mutex_unlock(&shop->feeding);
    return cancelled;
}

/* Each job is planned as if it had all the memory, and waits here until its part is free. Dividing
 * the memory instead would make the solver depend on the number of threads. */
static void hold_memory(Shop *shop, double bytes) {
    pthread_mutex_lock(&shop->counting);
    while (bytes > 0 && shop->held > 0 && shop->held + bytes > shop->memory)
        pthread_cond_wait(&shop->freed, &shop->counting);
    shop->held += bytes;
    pthread_cond_broadcast(&shop->freed);
    pthread_mutex_unlock(&shop->counting);
}

static marq_status fit(Shop *shop, Comm *comm, Backend *backend, Order *order) {
    Plan plan;
    TRY(train_plan(comm, backend, &order->job, order->solver, shop->memory, &plan, &order->error));
    Watch watch = {.attend = attend, .user = shop, .keeper = order->job.keeper};
    hold_memory(shop, ceil(plan.bytes));
    marq_status status =
        train_run(comm, backend, &order->job, &plan, &watch, &order->outcome, &order->error);
    hold_memory(shop, -ceil(plan.bytes));
    return status;
}

/* A back end keeps its memory until it is closed, so each job gets its own. */
static marq_status fit_on_cpu(Shop *shop, Comm *comm, int threads, Order *order) {
    Backend *cpu = NULL;
    marq_status status = comm_agree(comm, cpu_open(threads, &cpu, &order->error), &order->error);
    if (status == MARQ_OK) {
        cpu->memory = shop->backend->memory;
        status = fit(shop, comm, cpu, order);
    }
    if (cpu)
        cpu->close(cpu);
    return status;
}

static marq_status fit_in_turn(Shop *shop, Comm *comm, int threads, double *seconds, Error *error) {
    for (Order order; take(shop, &order);) {
        marq_status status = shop->backend->device.is_host ? fit_on_cpu(shop, comm, threads, &order)
                                                           : fit(shop, comm, shop->backend, &order);
        if (comm_abandoned(comm))
            return FAILURE(error, "%s", order.error.message);
        /* A broken device is no fault of the job's, and would fail all later jobs too. */
        TRY(comm_agree(comm, device_status(&shop->backend->device, error), error));
        *seconds += order.outcome.seconds;
        give(shop, &order, status);
    }
    return MARQ_OK;
}

static marq_status fit_alone(Shop *shop, Error *error) {
    Comm *alone = NULL;
    double seconds = 0;
    TRY(comm_open(&alone, true, error));
    marq_status status = fit_in_turn(shop, alone, 1, &seconds, error);
    comm_close(alone);
    return status;
}

static marq_status fit_side_by_side(Shop *shop, double *seconds, Error *error) {
    double start = clock_seconds();
    marq_status status = MARQ_OK;
#pragma omp parallel num_threads(larger(1, smaller(shop->feed->threads, shop->feed->most_jobs)))
    {
        Error own;
        marq_status worked = fit_alone(shop, &own);
#pragma omp critical
        if (worked != MARQ_OK) {
            status = worked;
            *error = own;
        }
    }
    *seconds += clock_seconds() - start;
    return status;
}

marq_status train_many(Comm *group, Backend *backend, const Feed *feed, double *seconds,
                       Error *error) {
    if (backend->open_pool && comm_size(group) == 1)
        return pool_run(group, backend, feed, seconds, error);
    Shop shop = {feed,
                 backend,
                 .feeding = PTHREAD_MUTEX_INITIALIZER,
                 .counting = PTHREAD_MUTEX_INITIALIZER,
                 .freed = PTHREAD_COND_INITIALIZER,
                 .memory = room_allowed(feed->memory)};
    if (backend->device.is_host)
        shop.memory = fmin(shop.memory, room_on_device(group, backend));
    if (backend->device.is_host && comm_size(group) == 1)
        return fit_side_by_side(&shop, seconds, error);
    return fit_in_turn(&shop, group, feed->threads, seconds, error);
}
