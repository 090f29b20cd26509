/* A run that is stopped again and again, and resumed, against one that is not. It uses marq.h
 * alone, and passes on any number of ranks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "marq.h"

/* With many rows, an online epoch of a map has several rounds, as does one of batches of 1. */
enum { ROWS = 60, MANY_ROWS = 4200, INPUTS = 3, MOST_WIDTH = 8, MOST_SEEN = 64, MOST_RUNS = 200 };

typedef struct {
    marq_context *context;
    double inputs[MANY_ROWS * INPUTS], targets[MANY_ROWS];
} Fixture;

typedef struct {
    int polls; /* until this rank asks to stop; negative for never */
    int64_t seen;
    marq_iteration history[MOST_SEEN];
    marq_result result;
    double predictions[ROWS * MOST_WIDTH];
} Run;

static int set_up(void **state) {
    static Fixture fixture;
    *state = &fixture;
    for (int n = 0; n < MANY_ROWS; n++) {
        double *x = fixture.inputs + (ptrdiff_t)n * INPUTS;
        for (int i = 0; i < INPUTS; i++)
            x[i] = sin(n * (1.3 + i) + n * n * 0.01 * i);
        fixture.targets[n] = sin(3 * x[0]) + x[1] * x[2] + 0.1 * cos(n * n);
    }
    return (int)marq_open(&fixture.context, false);
}

static int tear_down(void **state) {
    marq_close(((Fixture *)*state)->context);
    return 0;
}

static marq_data share(const Fixture *fixture, int rows, int rank, int ranks) {
    int64_t first = (int64_t)rows * rank / ranks;
    return (marq_data){.rows = (int64_t)rows * (rank + 1) / ranks - first,
                       .input_count = INPUTS,
                       .target_count = 1,
                       .inputs = fixture->inputs + first * INPUTS,
                       .targets = fixture->targets + first};
}

static void recall(void *user, const marq_iteration *iteration) {
    Run *run = user;
    assert_int_equal(iteration->iteration, run->seen);
    assert_true(run->seen < MOST_SEEN);
    run->history[run->seen] = *iteration;
    run->history[run->seen++].seconds = 0;
}

static bool observe(void *user, const marq_iteration *iteration) {
    recall(user, iteration);
    return false;
}

static bool interrupts(void *user) {
    Run *run = user;
    return run->polls >= 0 && (run->polls == 0 || --run->polls == 0);
}

/* `options` are words such as "method=br". */
static marq_settings parse(marq_context *context, const char *options) {
    marq_settings settings = marq_defaults();
    const char *device = getenv("MARQ_TEST_DEVICE");
    char text[256], *rest = text;
    (void)snprintf(text, sizeof text, "device=%s threads=1 %s", device ? device : "cpu", options);
    while (rest) {
        const char *name = strsep(&rest, "=");
        assert_int_equal(marq_set(context, &settings, name, strsep(&rest, " ")), MARQ_OK);
    }
    settings.progress = observe;
    settings.recall = recall;
    settings.interrupted = interrupts;
    return settings;
}

/* Only the last rank asks to stop. */
static void run_once(const Fixture *fixture, marq_settings settings, int polls, Run *run) {
    marq_context *context = fixture->context;
    int rank = marq_rank(context), ranks = marq_ranks(context);
    marq_data data =
        share(fixture, settings.map || settings.batch == 1 ? MANY_ROWS : ROWS, rank, ranks);
    marq_data all = share(fixture, ROWS, 0, 1);
    if (settings.map || settings.target)
        data.target_count = all.target_count = 0;
    *run = (Run){.polls = rank == ranks - 1 ? polls : -1};
    settings.user = run;
    marq_model *model = NULL;
    if ((settings.map ? marq_som : marq_train)(context, &data, &settings, &model, &run->result))
        fail_msg("%s", marq_message(context));
    assert_true(marq_prediction_width(model) <= MOST_WIDTH);
    if (run->result.stop == MARQ_STOP_CANCELLED) {
        assert_true(run->result.resumable);
        marq_free(model);
        assert_int_equal(marq_load(context, settings.checkpoint, &model), MARQ_OK);
    }
    assert_int_equal(marq_predict(context, model, &all, NULL, run->predictions), MARQ_OK);
    for (int i = 0; i < ROWS * marq_prediction_width(model); i++)
        assert_true(isfinite(run->predictions[i]));
    marq_free(model);
}

static void assert_same_end(const Run *run, const Run *whole) {
    assert_int_equal(run->result.stop, whole->result.stop);
    assert_int_equal(run->result.iterations, whole->result.iterations);
    assert_int_equal(run->result.pretraining_epochs, whole->result.pretraining_epochs);
    assert_memory_equal(&run->result.train.loss, &whole->result.train.loss, sizeof(double));
    assert_memory_equal(run->predictions, whole->predictions, sizeof run->predictions);
}

static void start_checkpoints(const Fixture *fixture, marq_settings *settings) {
    settings->checkpoint = marq_ranks(fixture->context) == 1 ? "alone.h5" : "together.h5";
    settings->resume = 1;
    if (marq_rank(fixture->context) == 0)
        (void)unlink(settings->checkpoint);
}

/* A stop within a round loses that round, so a run that got nowhere is given longer. */
static void check_resuming(const Fixture *fixture, const char *options) {
    marq_settings settings = parse(fixture->context, options);
    Run whole, run;
    run_once(fixture, settings, -1, &whole);
    start_checkpoints(fixture, &settings);
    int runs = 0, polls = 1;
    for (int64_t reached = -1; runs++ == 0 || run.result.stop == MARQ_STOP_CANCELLED;) {
        assert_true(runs < MOST_RUNS);
        run_once(fixture, settings, polls, &run);
        int64_t now = run.result.iterations + run.result.pretraining_epochs;
        polls = now > reached ? 2 + runs % 2 : polls + polls / 2 + 1;
        reached = now;
    }
    assert_true(runs > 2);
    assert_same_end(&run, &whole);
    assert_int_equal(run.seen, whole.seen);
    assert_memory_equal(run.history, whole.history, sizeof run.history);
    run_once(fixture, settings, 0, &run);
    assert_same_end(&run, &whole);
    assert_int_equal(run.seen, 0);
}

/* Several ranks take only the last case, unless there is time for all. */
static void check_all(void **state, const char *common, const char *const *cases) {
    bool all = marq_ranks(((Fixture *)*state)->context) == 1 || getenv("MARQ_SLOW");
    for (; *cases; cases++) {
        if (!all && cases[1])
            continue;
        char options[200];
        (void)snprintf(options, sizeof options, "%s %s", common, *cases);
        print_message("%s\n", options);
        check_resuming(*state, options);
    }
}

/* The damping is low, so that steps are rejected too. A GPU makes many direct steps at a look. */
static void damped_methods_resume(void **state) {
    check_all(state, "hidden=5 iterations=40 damping=1e-5",
              (const char *[]){"solver=normal", "solver=dual geodesic=yes",
                               "solver=iterative damping-rule=classic iterations=5",
                               "method=br solver=normal", "method=br solver=dual",
                               "method=br solver=iterative geodesic=yes iterations=4", NULL});
}

static void gradient_methods_resume(void **state) {
    check_all(
        state, "hidden=5 iterations=40",
        (const char *[]){"method=cg", "method=scg", "method=rprop", "method=quickprop", NULL});
}

static void minibatch_methods_resume(void **state) {
    check_all(state, "hidden=5,4 iterations=6 batch=8",
              (const char *[]){"method=sgd precision=float64 validation=0", "method=sgd rate=0.3",
                               "method=adam dropout=0.2 input-dropout=0.1",
                               "method=adam precision=bfloat16 weight-decay=0.1", NULL});
}

static void pretraining_resumes(void **state) {
    check_all(state, "hidden=5,4 pretrain=cd:3,autoencoder:3 batch=8",
              (const char *[]){"iterations=3", "method=adam iterations=3 activation=relu,logistic",
                               "target=none activation=bipolar", NULL});
}

static void maps_resume(void **state) {
    check_all(state, "map=5x4 iterations=4",
              (const char *[]){"mode=batch", "mode=online grid=hexagonal map-start=rows", NULL});
}

/* The first look is at the start, and the second after a tenth of a second, by the cost model. */
static void epochs_go_on_from_their_middle(void **state) {
    const Fixture *fixture = *state;
    if (marq_ranks(fixture->context) > 1)
        skip();
    const char *cases[] = {"hidden=200,200 batch=1 iterations=1 method=adam",
                           "hidden=200,200 batch=1 iterations=0 method=sgd pretrain=autoencoder:1"};
    for (int i = 0; i < 2; i++) {
        marq_settings settings = parse(fixture->context, cases[i]);
        Run whole, start, run;
        run_once(fixture, settings, -1, &whole);
        start_checkpoints(fixture, &settings);
        run_once(fixture, settings, 1, &start);
        run_once(fixture, settings, 2, &run);
        assert_int_equal(run.result.iterations + run.result.pretraining_epochs, 0);
        assert_memory_not_equal(run.predictions, start.predictions, sizeof run.predictions);
        run_once(fixture, settings, -1, &run);
        assert_same_end(&run, &whole);
    }
}

static bool dawdles(void *user, const marq_iteration *iteration) {
    (void)user;
    usleep(iteration->iteration == 1 ? 210000 : 0);
    return false;
}

static bool exists(void *path) {
    return access(path, F_OK) == 0;
}

/* The first checkpoint is the one that follows the last iteration. */
static void slow_runs_stop_while_they_score(void **state) {
    const Fixture *fixture = *state;
    marq_context *context = fixture->context;
    int ranks = marq_ranks(context);
    marq_settings settings = parse(context, ranks == 1 ? "map=3x3 iterations=1" : "iterations=1");
    Run whole, run;
    run_once(fixture, settings, -1, &whole);
    start_checkpoints(fixture, &settings);
    marq_settings slow = settings;
    slow.progress = dawdles;
    slow.interrupted = marq_rank(context) == ranks - 1 ? exists : NULL;
    slow.user = (void *)slow.checkpoint;
    marq_data data = share(fixture, slow.map ? MANY_ROWS : ROWS, marq_rank(context), ranks);
    data.target_count = !slow.map;
    marq_model *model = NULL;
    assert_int_equal((slow.map ? marq_som : marq_train)(context, &data, &slow, &model, &run.result),
                     MARQ_OK);
    marq_free(model);
    assert_true(run.result.resumable && run.result.iterations == 1);
    run_once(fixture, settings, -1, &run);
    assert_same_end(&run, &whole);
}

static bool interrupts_search(void *user, int64_t done, int64_t planned) {
    (void)done, (void)planned;
    return interrupts(user);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

/* Returns the ranking, which the caller frees. No run has time for a whole fit, so the search ends
 * only if the fits under way and the refit are resumed. */
static char *search_in_runs(const Fixture *fixture, marq_settings settings, int polls, Run *run) {
    marq_context *context = fixture->context;
    int rank = marq_rank(context), ranks = marq_ranks(context), runs = 0;
    const char *folder = ranks == 1 ? "alone" : "together";
    marq_data data = share(fixture, ROWS, rank, ranks), all = share(fixture, ROWS, 0, 1);
    data.target_count = all.target_count = !settings.map;
    if (rank == 0)
        (void)nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    settings.search_progress = interrupts_search;
    settings.ranks_per_fit = ranks;
    settings.user = run;
    for (bool finished = false; !finished; assert_true(++runs < MOST_RUNS)) {
        *run = (Run){.polls = rank == ranks - 1 ? polls : -1};
        assert_int_equal(marq_search(context, &data, &settings, folder, &finished), MARQ_OK);
    }
    assert_true(polls < 0 || runs > 1);
    const char *ranking = rank == 0 ? strstr(marq_json(context), "\"candidates\"") : "\"model\"";
    char *copy = strndup(ranking, (size_t)(strstr(ranking, "\"model\"") - ranking));
    marq_model *model = NULL;
    assert_int_equal(marq_load(context, ranks == 1 ? "alone/best.h5" : "together/best.h5", &model),
                     MARQ_OK);
    assert_int_equal(marq_predict(context, model, &all, NULL, run->predictions), MARQ_OK);
    assert_true(isfinite(run->predictions[0]));
    assert_int_not_equal(access(ranks == 1 ? "alone/running" : "together/running", F_OK), 0);
    marq_free(model);
    return copy;
}

static void searches_resume_within_their_fits(void **state) {
    const Fixture *fixture = *state;
    const char *cases[] = {"hidden=4 validation=0", "hidden=4 validation=0 method=adam batch=8",
                           "map=3x3"};
    for (int i = 0; i < (marq_ranks(fixture->context) == 1 ? 3 : 1); i++) {
        char options[200];
        (void)snprintf(options, sizeof options, "%s folds=2 iterations=40 resume=yes", cases[i]);
        marq_settings settings = parse(fixture->context, options);
        Run whole, run;
        char *expected = search_in_runs(fixture, settings, -1, &whole);
        settings.checkpoint_every = 0;
        char *ranking = search_in_runs(fixture, settings, 20, &run);
        assert_string_equal(ranking, expected);
        assert_memory_equal(run.predictions, whole.predictions, sizeof run.predictions);
        free(ranking);
        free(expected);
    }
}

/* Rank 0 refits, slowly, while the others wait. */
static bool interrupts_refit(void *context, int64_t done, int64_t planned) {
    (void)done, (void)planned;
    if (!exists("idle/results.csv"))
        return false;
    usleep(marq_rank(context) == 0 ? 20000 : 0);
    return marq_rank(context) == 1 && marq_waiting(context) != 0;
}

static void an_idle_rank_stops_a_search(void **state) {
    const Fixture *fixture = *state;
    marq_context *context = fixture->context;
    if (marq_ranks(context) == 1)
        skip();
    marq_settings settings = parse(context, "hidden=2 folds=2 method=adam validation=0 "
                                            "iterations=500 device=cpu");
    settings.search_progress = interrupts_refit;
    settings.user = context;
    marq_data data = share(fixture, ROWS, marq_rank(context), marq_ranks(context));
    if (marq_rank(context) == 0)
        (void)nftw("idle", remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    bool finished = true;
    assert_int_equal(marq_search(context, &data, &settings, "idle", &finished), MARQ_OK);
    assert_false(finished);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(damped_methods_resume),
                                       cmocka_unit_test(gradient_methods_resume),
                                       cmocka_unit_test(minibatch_methods_resume),
                                       cmocka_unit_test(pretraining_resumes),
                                       cmocka_unit_test(maps_resume),
                                       cmocka_unit_test(searches_resume_within_their_fits),
                                       cmocka_unit_test(an_idle_rank_stops_a_search),
                                       cmocka_unit_test(slow_runs_stop_while_they_score),
                                       cmocka_unit_test(epochs_go_on_from_their_middle)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
