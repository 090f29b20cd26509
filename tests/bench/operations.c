/* Times each back-end operation of one Levenberg-Marquardt iteration, to show where time goes.
 *
 *     operations cpu|gpu normal|dual|sampled|diagonal ROWS[xFITS] INPUTS HIDDEN... OUTPUTS
 *
 * With several fits, as in a search, the times are for each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/names.h"
#include "core/random.h"
#include "train/cost.h"
#include "train/method.h"

static const char *const SYSTEM_NAMES[] = {"normal", "dual", "sampled", "diagonal", NULL};

enum { NORMAL = 1 << SYSTEM_NORMAL, DUAL = 1 << SYSTEM_DUAL, SAMPLED = 1 << SYSTEM_SAMPLED };
enum { DIAGONAL = 1 << SYSTEM_DIAGONAL };
enum { MOST_FITS = 512 };

/* In an order that leaves each operation's inputs valid. */
static const struct {
    const char *name;
    Operation operation;
    int systems;
} STEPS[] = {{"gradient", OP_GRADIENT, DIAGONAL},
             {"survey", OP_SURVEY, SAMPLED},
             {"diagonal", OP_DIAGONAL, DIAGONAL},
             {"matrix", OP_NORMAL_MATRIX, NORMAL | SAMPLED},
             {"matrix", OP_DUAL_MATRIX, DUAL},
             {"begin", OP_INNER_BEGIN, SAMPLED | DIAGONAL},
             {"factor", OP_FACTOR_SOLVE, NORMAL | DUAL | SAMPLED},
             {"solve", OP_SOLVE, SAMPLED},
             {"aim", OP_INNER_AIM, SAMPLED | DIAGONAL},
             {"product", OP_PRODUCT, SAMPLED | DIAGONAL},
             {"step", OP_DUAL_STEP, DUAL},
             {"score", OP_SCORE, NORMAL | DUAL | SAMPLED | DIAGONAL}};

static marq_status time_operation(Fits *fits, Operation operation, int repeats, double *seconds,
                                  Error *error) {
    double start = clock_seconds();
    for (int i = 0; i < repeats; i++)
        fits_run(fits, operation);
    TRY(fits_look(fits, error));
    *seconds = (clock_seconds() - start) / repeats;
    return MARQ_OK;
}

/* One real iteration comes first, which settles the damping and the sample. */
static marq_status time_steps(Fits *fits, Error *error) {
    LEVENBERG_MARQUARDT.begin(fits);
    do {
        TRY(fits_look(fits, error));
        TRY(LEVENBERG_MARQUARDT.round(fits, error));
        TRY(fits_look(fits, error));
    } while (!fits->states->moved && fits->states->stop == MARQ_RUNNING);
    for (size_t s = 0; s < sizeof STEPS / sizeof *STEPS; s++) {
        if (!(STEPS[s].systems & 1 << fits->fits->system))
            continue;
        double seconds = 0;
        TRY(time_operation(fits, STEPS[s].operation, 1, &seconds, error));
        TRY(time_operation(fits, STEPS[s].operation, (int)fmax(1, fmin(100, 0.02 / seconds)),
                           &seconds, error));
        printf(" %s %.1f", STEPS[s].name, 1e6 * seconds / fits->count);
    }
    printf(" (microseconds; %d weights)\n", fits->fits->network.weights);
    return MARQ_OK;
}

static double *random_values(Arena *arena, int64_t count, uint32_t stream) {
    double *values = TAKE(arena, double, count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = 2 * random_uniform((Random){0, RANDOM_EXAMPLE, stream}, (uint64_t)i) - 1;
    return values;
}

static marq_status make_job(Arena *arena, int count, char **words, Network *network, Job *job,
                            Error *error) {
    int depth = (int)smaller(count - 2, MAX_LAYERS);
    int64_t rows = strtoll(words[0], NULL, 10);
    int64_t widths[MAX_LAYERS + 1];
    Activation activations[MAX_LAYERS + 1];
    for (int l = 0; l <= depth; l++) {
        widths[l] = strtoll(words[l + 1], NULL, 10);
        activations[l] = (Activation){l < depth - 1 ? MARQ_TANH : MARQ_LINEAR, 1, 1};
    }
    TRY(network_init(network, depth, widths, activations, MARQ_SQUARED_ERROR, error));
    *job = (Job){.network = network,
                 .train = {.count = rows,
                           .inputs = random_values(arena, rows * network->inputs, 0),
                           .targets = random_values(arena, rows * network->outputs, 1)},
                 .centre = random_values(arena, network->outputs, 2),
                 .spread = random_values(arena, network->outputs, 3),
                 .rules = rules_default(MARQ_LM),
                 .weights = TAKE(arena, double, network->weights)};
    TRY(arena_check(arena, error));
    network_start(network, MARQ_XAVIER, 0, 0, job->weights);
    return MARQ_OK;
}

static marq_status time_job(Comm *comm, bool on_gpu, System system, const Job *job, int count,
                            Error *error) {
    static Job jobs[MOST_FITS];
    for (int f = 0; f < count; f++) {
        jobs[f] = *job;
        jobs[f].crowded = count > 1;
    }
    Backend *backend = NULL;
    TRY(on_gpu ? gpu_open(0, &backend, error) : cpu_open(comm_cores(comm), &backend, error));
    Plan plan = {.system = system,
                 .sample_size = cost_sample_size(job->network, (double)job->train.count)};
    Fits fits;
    marq_status status = fits_open(&fits, comm, backend, jobs, count, &plan, error);
    if (status == MARQ_OK)
        status = comm_attach(comm, &backend->device, MARQ_REDUCE_AUTO, error);
    if (status == MARQ_OK)
        status = time_steps(&fits, error);
    fits_close(&fits);
    comm_detach(comm);
    backend->close(backend);
    return status;
}

int main(int count, char **words) {
    int system = count < 6 ? -1 : name_index(SYSTEM_NAMES, words[2]);
    if (system < 0) {
        (void)fputs("usage: operations cpu|gpu normal|dual|sampled|diagonal ROWS[xFITS] INPUTS "
                    "HIDDEN... OUTPUTS\n",
                    stderr);
        return MARQ_BAD_INPUT;
    }
    for (int i = 2; i < count; i++)
        printf("%s%s", words[i], i + 1 < count ? " " : ":");
    const char *times = strchr(words[3], 'x');
    int fits = times ? (int)larger(1, smaller(strtol(times + 1, NULL, 10), MOST_FITS)) : 1;
    Arena arena = {0};
    Network network;
    Job job;
    Comm *comm = NULL;
    Error error;
    marq_status status = make_job(&arena, count - 3, words + 3, &network, &job, &error);
    if (status == MARQ_OK)
        status = comm_open(&comm, true, &error);
    if (status == MARQ_OK)
        status = time_job(comm, strcmp(words[1], "gpu") == 0, system, &job, fits, &error);
    if (status != MARQ_OK)
        (void)fprintf(stderr, "%s\n", error.message);
    comm_close(comm);
    arena_free(&arena);
    return (int)status;
}
