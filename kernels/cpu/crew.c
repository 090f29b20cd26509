#include "kernels/cpu/crew.h"

#include "core/clock.h"

/* A few microseconds of multiply-adds: about what it costs to wake a team and wait for it. */
static const double least_work = 2e5;
/* Several time slices of them, which are worth a team even on shared cores. */
static const double long_work = 5e8;
/* Adding a number from another core's cache takes as long as this many multiply-adds. */
static const double transfer_work = 20;
/* In seconds. A scheduler's time slice is a few milliseconds. */
static const double first_credit = 0.002, most_credit = 0.05, most_debt = 0.02;
static const double settling_time = 0.02, prompt_time = 0.0005;
/* The share of the time spent alone that may go to trying the team again. */
static const double retry_share = 0.05;
static const double asking_time = 0.02;

bool crew_begin(const Crew *crew) {
    Lookout *lookout = crew->lookout;
    lookout->caller = pthread_self();
    if (lookout->given_up)
        lookout->given_up = device_gives_up(lookout->device);
    return crew_gives_up(crew);
}

bool crew_gives_up(const Crew *crew) {
    Lookout *lookout = crew->lookout;
    if (!lookout->device->gives_up)
        return false;
    if (!lookout->given_up && pthread_equal(lookout->caller, pthread_self()) &&
        clock_seconds() >= lookout->next) {
        lookout->given_up = device_gives_up(lookout->device);
        lookout->next = clock_seconds() + asking_time;
    }
    return lookout->given_up;
}

Needs needs_either(Needs a, Needs b) {
    return (Needs){(int)larger(a.parts, b.parts), larger(a.scratch, b.scratch)};
}

Split split_work(int threads, double work, int64_t units) {
    return (Split){(int)fmax(1, fmin((double)smaller(threads, units), work / least_work)), work};
}

/* Returns the sum of the parts' seconds. Every region has the same team, however few its parts:
 * GNU's runtime ends the threads that a smaller team leaves out, and must start them again. */
static double run_together(const Crew *crew, int parts, PartWork *work, void *job) {
    double busy = 0;
#pragma omp parallel for schedule(static, 1) num_threads(crew->team) reduction(+ : busy)
    for (int part = 0; part < parts; part++) {
        double begin = clock_seconds();
        work(job, part);
        busy += clock_seconds() - begin;
    }
    return busy;
}

static void rest(void *job, int part) {
    (void)job;
    (void)part;
}

static bool answers_promptly(const Crew *crew) {
    double begin = clock_seconds();
    for (int region = 0; region < 2 && clock_seconds() - begin < prompt_time; region++)
        run_together(crew, crew->team, rest, NULL);
    return clock_seconds() - begin < prompt_time;
}

/* A new thread may begin on the caller's core. After a sleep the scheduler wakes the caller on an
 * idle one, if there is one; a team that stays slow shares its cores, and starts in debt. */
void crew_start(const Crew *crew) {
    if (crew->team == 1 || *crew->credit != 0)
        return;
    double deadline = clock_seconds() + settling_time;
    run_together(crew, crew->team, rest, NULL);
    bool prompt = answers_promptly(crew);
    for (; !prompt && clock_seconds() < deadline; prompt = answers_promptly(crew))
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    *crew->credit = prompt ? first_credit : -first_credit / 2;
}

/* When other programs hold some of the cores, a region waits whole time slices for its last thread,
 * and a small fit runs a hundred times slower than on one thread. So while the team is in debt the
 * caller does all the parts itself. The parts, and so the results, are the same. */
void crew_run(const Crew *crew, Split split, PartWork *work, void *job) {
    int parts = split.parts;
    if (parts == 1) {
        work(job, 0);
        return;
    }
    double begin = clock_seconds();
    if (*crew->credit > 0 || split.work > long_work) {
        double busy = run_together(crew, parts, work, job);
        double saved = busy - (clock_seconds() - begin);
        *crew->credit = fmax(-most_debt, fmin(most_credit, *crew->credit + saved));
        return;
    }
    for (int part = 0; part < parts; part++)
        work(job, part);
    *crew->credit += retry_share * (clock_seconds() - begin);
}

int64_t part_start(int64_t rows, int part, int parts) {
    return smaller(rows, PANEL * share_start(pieces(rows, PANEL), part, parts));
}

typedef struct {
    double *total;
    const double *vectors;
    int count, parts;
    int64_t step, length;
} Addition;

static void add_part(void *job, int part) {
    enum { CACHED = 2048 };
    const Addition *addition = job;
    int64_t end = part_start(addition->length, part + 1, addition->parts);
    for (int64_t at = part_start(addition->length, part, addition->parts); at < end; at += CACHED) {
        for (int v = 0; v < addition->count; v++) {
            const double *vector = addition->vectors + v * addition->step;
            for (int64_t i = at; i < smaller(end, at + CACHED); i++)
                addition->total[i] += vector[i];
        }
    }
}

void crew_add(const Crew *crew, double *total, const double *vectors, int count, int64_t step,
              int64_t length) {
    Split split = split_work(crew->team, transfer_work * count * (double)length, length);
    crew_run(crew, split, add_part, &(Addition){total, vectors, count, split.parts, step, length});
}
