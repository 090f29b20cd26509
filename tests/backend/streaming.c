/* Rows that stream or are paged give the results of rows that stay on the device. */
#include <stdio.h>
#include <string.h>

#include "run.h"

typedef struct {
    marq_method method;
    System system;
    bool geodesic;
} Way;

static const Way WAYS[] = {{MARQ_LM, SYSTEM_NORMAL, true},   {MARQ_LM, SYSTEM_DUAL, true},
                           {MARQ_LM, SYSTEM_SAMPLED, false}, {MARQ_BR, SYSTEM_DIAGONAL, false},
                           {MARQ_SCG, SYSTEM_NONE, false},   {MARQ_ADAM, SYSTEM_NONE, false}};

static void page_array(Pager *pager, const double **array, int64_t rows, int width) {
    double *paged = NULL;
    Error error;
    if (!*array)
        return;
    assert_ok(pager_take(pager, rows, width * sizeof *paged, &paged, &error), &error);
    *array = memcpy(paged, *array, rows * width * sizeof *paged);
}

static void page_rows(Pager *pager, Rows *rows, const Network *network) {
    page_array(pager, &rows->inputs, rows->index ? rows->stored : rows->count, network->inputs);
    page_array(pager, &rows->targets, rows->index ? rows->stored : rows->count, network->outputs);
    page_array(pager, &rows->weights, rows->count, 1);
    rows->pager = pager;
    pager->leg_rows = 7;
}

static void prepare_way(Run *run, Problem *problem, Way way) {
    run_prepare(run, problem, 3, true);
    run_choose(run, way.method);
    run->job.rules.geodesic = way.geodesic;
    run->job.rules.inner_tolerance = 1e-26;
    run->job.rules.patience = 10;
    run->job.minibatch = (Minibatch){.precision = MARQ_FLOAT64, .batch = 9, .momentum = 0.9};
}

static void check_way(Backend *backend, Problem *problem, Way way) {
    Run plain, run;
    prepare_way(&plain, problem, way);
    run_train(backend, &plain, way.system);
    bool on_host = backend->device.is_host;
    for (int form = 0; form < (on_host ? 1 : 4); form++) {
        Pager pager = {.folder = P_tmpdir};
        prepare_way(&run, problem, way);
        if (form % 2 == 0) {
            page_rows(&pager, &run.job.train, &problem->network);
            page_rows(&pager, &run.job.validation, &problem->network);
        }
        if (form > 0)
            run.streaming = (Streaming){form == 1 ? 37 : 10, form == 1 ? 0 : 3000};
        run_train(backend, &run, way.system);
        pager_close(&pager);
        assert_int_equal(run.outcome.trials, plain.outcome.trials);
        assert_int_equal(run.outcome.best_iteration, plain.outcome.best_iteration);
        double tolerance = form == 0 || way.method == MARQ_ADAM ? 0 : 1e-8;
        assert_near(problem->name, run.job.weights, plain.job.weights, problem->network.weights,
                    tolerance);
        assert_near(problem->name, &run.outcome.loss, &plain.outcome.loss, 1, tolerance);
    }
}

void check_streaming(Backend *const *backends, int problems) {
    FOR_BACKENDS (backend, backends) {
        int tried = 0;
        for (int seed = 0; tried < problems; seed++) {
            Problem problem;
            problem_random(&problem, seed);
            bool suits = is_trainable(&problem) && problem.train.count > 50;
            for (int w = 0; suits && w < COUNT(WAYS); w++)
                check_way(*backend, &problem, WAYS[w]);
            tried += suits;
            problem_free(&problem);
        }
    }
}

void test_streamed_rows(void **state) {
    check_streaming(*state, 4);
}

static bool always(void *patron) {
    ++*(int *)patron;
    return true;
}

/* A CPU cuts even so short a pass into legs if its rows are paged. */
void test_giving_up(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 2, 1, 0}, 600);
    problem.given_train.pager = &(Pager){.leg_rows = 1};
    FOR_BACKENDS (backend, *state) {
        Rig rig = {*backend, SYSTEM_NONE, &problem, .method = MARQ_RPROP};
        Device *device = &(*backend)->device;
        double losses[3];
        int asked = 0;
        rig_open(&rig);
        device->patron = &asked;
        for (int i = 0; i < 3; i++) {
            device->gives_up = i == 1 ? always : NULL;
            rig_run(&rig, OP_EVALUATE);
            losses[i] = *rig_fetch(&rig, rig.fits->gradient + problem.network.weights, 1);
        }
        rig_close(&rig);
        assert_true(!device->is_host || (asked > 0 && losses[1] < losses[0]));
        assert_near("after giving up", &losses[2], &losses[0], 1, 0);
    }
    problem_free(&problem);
}
