#include "train/pool.h"

#include "core/clock.h"
#include "train/method.h"
#include "train/minibatch.h"
#include "train/room.h"
#include "train/state.h"

enum { MOST_SLOTS = 512, SHELVES = SYSTEM_NONE + 1 };
enum { CHEAP_ROUNDS = 8 }; /* between two looks, where a round may cost less than a look */

typedef enum { SLOT_FREE, SLOT_RUNNING, SLOT_FINISHED } SlotUse;

typedef struct {
    Job job;
    Plan plan;
    void *ticket;
} Entry;

/* A slot keeps its memory for the next fit. Jobs come largest first, so that nearly always fits. */
typedef struct {
    SlotUse use;
    Entry entry;
    char *memory;
    double bytes;
} Slot;

/* The fits of one system. `fits.count` slots have been used. */
typedef struct {
    Fits fits;
    const Method *method;
    Slot *slots;
    bool has_new;
} Shelf;

typedef struct {
    Comm *comm;
    Backend *backend;
    const Feed *feed;
    Store store;
    Shelf shelves[SHELVES];
    int held;      /* slots that are not free */
    double taken;  /* bytes, of all slots' memory, outgrown or not */
    Entry waiting; /* for memory, if `waits` */
    bool waits, dry;
} Pool;

static void clear_pool(Pool *pool) {
    for (int s = 0; s < SHELVES; s++) {
        fits_close(&pool->shelves[s].fits);
        pool->shelves[s] = (Shelf){0};
    }
    store_close(&pool->store);
    pool->store = store_open(&pool->backend->device);
    pool->taken = 0;
}

static marq_stop ask_feed(void *pool) {
    const Feed *feed = ((Pool *)pool)->feed;
    return feed->attend(feed->user) ? MARQ_STOP_CANCELLED : MARQ_RUNNING;
}

static marq_status open_shelf(Pool *pool, Shelf *shelf, Error *error) {
    shelf->slots = TAKE(&pool->store.arena, Slot, MOST_SLOTS);
    Fit *fits = TAKE(&pool->store.arena, Fit, MOST_SLOTS);
    TRY(arena_check(&pool->store.arena, error));
    shelf->fits = (Fits){.comm = pool->comm,
                         .backend = pool->backend,
                         .fits = fits,
                         .ask_host = ask_feed,
                         .host = pool};
    return pool->backend->open_pool(pool->backend, MOST_SLOTS, &shelf->fits.set, error);
}

static bool has_room(const Pool *pool, const Job *job, double bytes) {
    double rows = pool->store.bytes + store_rows_bytes(&pool->store, &job->train, job->network) +
                  store_rows_bytes(&pool->store, &job->validation, job->network);
    double limit = room_beside_rows(pool->feed->memory, rows, &pool->backend->device);
    return pool->taken + bytes <= fmin(limit, room_on_device(pool->comm, pool->backend) - rows);
}

/* A free slot that is large enough, or else one that there is room to make so; or NULL. */
static Slot *find_slot(Pool *pool, Shelf *shelf, const Entry *entry) {
    Slot *spare = NULL;
    for (int f = (int)smaller(shelf->fits.count, MOST_SLOTS - 1); f >= 0; f--) {
        Slot *slot = &shelf->slots[f];
        if (slot->use == SLOT_FREE && slot->bytes >= entry->plan.bytes)
            return has_room(pool, &entry->job, 0) ? slot : NULL;
        if (slot->use == SLOT_FREE && !spare)
            spare = slot;
    }
    /* The plan has made sure that a job fits into an empty pool. */
    if (!spare || (pool->taken > 0 && !has_room(pool, &entry->job, entry->plan.bytes)))
        return NULL;
    Device *device = &pool->backend->device;
    spare->bytes = entry->plan.bytes;
    spare->memory = device->allocate(device, (size_t)spare->bytes);
    pool->taken += spare->bytes;
    return spare;
}

static void give_failure(Pool *pool, const Entry *entry, const char *message) {
    pool->feed->give(pool->feed->user, entry->ticket, &(Outcome){0}, message);
}

static marq_status plan_entry(Pool *pool, Entry *entry, marq_solver solver, Error *error) {
    Job *job = &entry->job;
    job->crowded = !minibatch_needed(job);
    TRY(train_plan(pool->comm, pool->backend, job, solver, pool->feed->memory, &entry->plan,
                   error));
    if (!job->crowded || !entry->plan.streaming.leg_rows)
        return MARQ_OK;
    job->crowded = false;
    return train_plan(pool->comm, pool->backend, job, solver, pool->feed->memory, &entry->plan,
                      error);
}

/* Takes jobs until one can be planned. */
static bool take_entry(Pool *pool, Entry *entry) {
    marq_solver solver = MARQ_SOLVER_AUTO;
    while (!pool->dry && pool->feed->take(pool->feed->user, &entry->job, &solver, &entry->ticket)) {
        Error refusal;
        if (plan_entry(pool, entry, solver, &refusal) == MARQ_OK)
            return true;
        give_failure(pool, entry, refusal.message);
    }
    pool->dry = true;
    return false;
}

static marq_status start_entry(Pool *pool, Shelf *shelf, Slot *slot, Error *error) {
    Device *device = &pool->backend->device;
    const Entry *entry = &pool->waiting;
    int f = (int)(slot - shelf->slots);
    Fit fit;
    marq_status status =
        fit_prepare(pool->comm, &pool->store, &entry->job, &entry->plan, &fit, error);
    if (status == MARQ_BAD_INPUT) {
        give_failure(pool, entry, error->message);
        return MARQ_OK;
    }
    TRY(status);
    device->clear(device, slot->memory, (size_t)entry->plan.bytes);
    Supply supply = {.device = device, .slab = slot->memory};
    TRY(fit_place(&supply, entry->job.weights, &fit, error));
    Snapshot *resumed = keeper_resumed(entry->job.keeper);
    if (resumed) {
        fit_exchange(&fit, device, resumed);
        TRY(snapshot_check(resumed, error));
    }
    pool->backend->place(shelf->fits.set, f, &fit, &supply);
    shelf->fits.fits[f] = fit;
    shelf->fits.count = (int)larger(shelf->fits.count, f + 1);
    shelf->method = method_of(&entry->job);
    shelf->has_new = true;
    slot->use = SLOT_RUNNING;
    slot->entry = *entry;
    pool->held++;
    return MARQ_OK;
}

static bool attend(void *pool) {
    return ask_feed(pool) != MARQ_RUNNING;
}

static bool has_room_in_turn(const Pool *pool, const Entry *entry) {
    return pool->taken + pool->store.bytes == 0 || has_room(pool, &entry->job, entry->plan.bytes);
}

/* A run frees all that it allocates, so the pool makes the copies that are to outlast it. */
static marq_status lend_rows(Pool *pool, Job *job, Error *error) {
    Rows sets[] = {job->train, job->validation};
    for (int s = 0; s < 2; s++)
        store_rows(&pool->store, &sets[s], job->network);
    job->lender = &pool->store;
    return arena_check(&pool->store.arena, error);
}

/* A job with minibatches or streamed rows has the device to itself for a while, and the pool's fits
 * wait. */
static marq_status run_in_turn(Pool *pool, double *seconds, Error *error) {
    Entry *entry = &pool->waiting;
    if (!entry->plan.streaming.leg_rows)
        TRY(lend_rows(pool, &entry->job, error));
    Watch watch = {.attend = attend, .user = pool, .keeper = entry->job.keeper};
    Outcome outcome;
    Error failure;
    marq_status status =
        train_run(pool->comm, pool->backend, &entry->job, &entry->plan, &watch, &outcome, &failure);
    TRY(device_status(&pool->backend->device, error));
    *seconds += outcome.seconds;
    pool->waits = false;
    pool->dry |= outcome.stop == MARQ_STOP_CANCELLED;
    pool->feed->give(pool->feed->user, entry->ticket, &outcome,
                     status == MARQ_OK ? NULL : failure.message);
    return MARQ_OK;
}

/* Starts the waiting job, if there is room for it. */
static marq_status admit(Pool *pool, double *seconds, Error *error) {
    if (!pool->waiting.job.crowded)
        return has_room_in_turn(pool, &pool->waiting) ? run_in_turn(pool, seconds, error) : MARQ_OK;
    Shelf *shelf = &pool->shelves[pool->waiting.plan.system];
    if (!shelf->slots)
        TRY(open_shelf(pool, shelf, error));
    Slot *slot = find_slot(pool, shelf, &pool->waiting);
    pool->waits = !slot;
    return slot ? start_entry(pool, shelf, slot, error) : MARQ_OK;
}

static marq_status fill(Pool *pool, double *seconds, Error *error) {
    while (pool->held < smaller(larger(pool->feed->most_jobs, 1), MOST_SLOTS)) {
        pool->waits = pool->waits || take_entry(pool, &pool->waiting);
        if (!pool->waits)
            break;
        TRY(admit(pool, seconds, error));
        if (pool->waits && pool->held > 0)
            break;
        if (pool->waits)
            clear_pool(pool);
    }
    return MARQ_OK;
}

static marq_status queue_round(Shelf *shelf, Error *error) {
    if (shelf->has_new) {
        TRY(fits_look(&shelf->fits, error));
        shelf->method->begin(&shelf->fits);
        TRY(fits_look(&shelf->fits, error));
        shelf->has_new = false;
    }
    if (!fits_due(&shelf->fits, OP_JUDGE))
        return MARQ_OK;
    for (int i = shelf->fits.fits->system == SYSTEM_NONE ? CHEAP_ROUNDS : 1; i > 0; i--)
        TRY(shelf->method->round(&shelf->fits, error));
    return MARQ_OK;
}

/* Only at their intervals: hundreds of files would hold up a stop. A round that was halted on its
 * way leaves no whole state. */
static void offer_state(const Shelf *shelf, int f) {
    const Keeper *keeper = shelf->slots[f].entry.job.keeper;
    if (!keeper || shelf->fits.halt != MARQ_RUNNING || !keeper->wants(keeper->user, false))
        return;
    Device *device = &shelf->fits.backend->device;
    Snapshot state = {0};
    Error later; /* at the next look */
    fit_exchange(&shelf->fits.fits[f], device, &state);
    if (device_status(device, &later) == MARQ_OK)
        keeper_save(keeper, &state, &(Outcome){0});
    snapshot_free(&state);
}

/* Fetches the weights of the fits that have stopped, or of all. */
static marq_status finish_fits(Shelf *shelf, bool all, Error *error) {
    if (shelf->fits.count > 0)
        TRY(fits_look(&shelf->fits, error));
    for (int f = 0; f < shelf->fits.count; f++) {
        Slot *slot = &shelf->slots[f];
        if (slot->use == SLOT_RUNNING && fit_due(&shelf->fits, f, OP_JUDGE))
            offer_state(shelf, f);
        if (slot->use != SLOT_RUNNING || (!all && fit_due(&shelf->fits, f, OP_JUDGE)))
            continue;
        TRY(fit_fetch(&shelf->fits, f, slot->entry.job.weights, error));
        slot->use = SLOT_FINISHED;
    }
    return MARQ_OK;
}

static void give_finished(Pool *pool, Shelf *shelf) {
    for (int f = 0; f < shelf->fits.count; f++) {
        Slot *slot = &shelf->slots[f];
        if (slot->use != SLOT_FINISHED)
            continue;
        Outcome outcome = {0};
        Error failure;
        bool fitted =
            fit_outcome(&shelf->fits, f, MARQ_STOP_CANCELLED, &outcome, &failure) == MARQ_OK;
        pool->feed->give(pool->feed->user, slot->entry.ticket, &outcome,
                         fitted ? NULL : failure.message);
        slot->use = SLOT_FREE;
        pool->held--;
    }
}

/* The feed gets the last round's results, and its turn, while the device works on this one. */
static marq_status advance(Pool *pool, bool *cancelled, Error *error) {
    for (int s = 0; s < SHELVES; s++)
        TRY(queue_round(&pool->shelves[s], error));
    for (int s = 0; s < SHELVES; s++)
        give_finished(pool, &pool->shelves[s]);
    *cancelled = pool->feed->attend(pool->feed->user);
    for (int s = 0; s < SHELVES; s++)
        TRY(finish_fits(&pool->shelves[s], *cancelled, error));
    return MARQ_OK;
}

static marq_status run(Pool *pool, double *seconds, Error *error) {
    for (bool cancelled = false; !cancelled;) {
        TRY(fill(pool, seconds, error));
        if (pool->held == 0)
            break;
        double start = clock_seconds();
        TRY(advance(pool, &cancelled, error));
        *seconds += clock_seconds() - start;
    }
    for (int s = 0; s < SHELVES; s++)
        give_finished(pool, &pool->shelves[s]);
    if (pool->waits)
        pool->feed->give(pool->feed->user, pool->waiting.ticket,
                         &(Outcome){.stop = MARQ_STOP_CANCELLED}, NULL);
    return MARQ_OK;
}

marq_status pool_run(Comm *alone, Backend *backend, const Feed *feed, double *seconds,
                     Error *error) {
    Pool pool = {alone, backend, feed, .store = store_open(&backend->device)};
    marq_status status = run(&pool, seconds, error);
    clear_pool(&pool);
    return status;
}
