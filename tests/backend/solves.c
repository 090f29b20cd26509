/* A solution is put back into (J'J + mu I) x = b, with the reference's J. */
#include "kernels/pairs.h"
#include "reference.h"
#include "suite.h"

static void assert_solves(Rig *rig, const double *solution, const double *right_side) {
    int weights = rig->problem->network.weights;
    FitState state = rig_state(rig, 0);
    assert_false(state.unsolved);
    const double *x = rig_fetch(rig, solution, weights);
    double *left_side = reference_pull(rig->problem, reference_push(rig->problem, x));
    for (int p = 0; p < weights; p++)
        left_side[p] += (state.damping + state.decay) * x[p];
    assert_agree(rig, "the solved system", left_side, right_side, weights);
}

/* The normal and the dual system give the same step. */
static void assert_step(Rig *rig) {
    Problem *problem = rig->problem;
    const Fit *fit = rig->fits;
    rig_run(rig, OP_FACTOR_SOLVE);
    if (fit->system == SYSTEM_DUAL)
        rig_run(rig, OP_DUAL_STEP);
    double decay = rig_state(rig, 0).decay;
    double *downhill = reference_pull(problem, problem->residual);
    double *trial = rig_fetch(rig, fit->step, fit->network.weights);
    for (int p = 0; p < fit->network.weights; p++) {
        downhill[p] -= decay * problem->weights[p];
        trial[p] += problem->weights[p];
    }
    assert_solves(rig, fit->step, downhill);
    assert_result(rig, "trial", fit->trial, trial, fit->network.weights);
}

static void open_linearised(Rig *rig) {
    rig_open(rig);
    rig_run(rig, rig->system == SYSTEM_DUAL ? OP_DUAL_MATRIX : OP_NORMAL_MATRIX);
}

/* The second step is a retry: the same matrix, with more damping. */
static void check_steps(Backend *const *backends, Problem *problem, System system) {
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = system, .problem = problem};
        open_linearised(&rig);
        assert_step(&rig);
        FitState state = rig_state(&rig, 0);
        state.moved = false;
        state.damping *= 4;
        rig_set_state(&rig, 0, &state);
        assert_step(&rig);
        rig_close(&rig);
    }
}

void check_normal_solve(Backend *const *backends, Problem *problem) {
    check_steps(backends, problem, SYSTEM_NORMAL);
}

void check_dual_solve(Backend *const *backends, Problem *problem) {
    check_steps(backends, problem, SYSTEM_DUAL);
}

/* With so low a sum of norms every row is drawn, and the sample's matrix is J'J itself. */
void check_sampled_solve(Backend *const *backends, Problem *problem) {
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = SYSTEM_SAMPLED, .problem = problem};
        rig_open(&rig);
        FitState state = rig_state(&rig, 0);
        state.assumed_norms = 1e-100;
        rig_set_state(&rig, 0, &state);
        rig_run(&rig, OP_SURVEY);
        rig_run(&rig, OP_NORMAL_MATRIX);
        const double *sides[] = {problem->direction, problem->trial, problem->weights};
        for (int i = 0; i < COUNT(sides); i++) {
            rig_store(&rig, rig.fits->remainder, sides[i], problem->network.weights);
            rig_run(&rig, i == 0 ? OP_FACTOR_SOLVE : OP_SOLVE);
            assert_solves(&rig, rig.fits->preconditioned, sides[i]);
        }
        rig_close(&rig);
    }
}

static void assert_recovers(Rig *rig, int64_t entry, double value) {
    double *place = rig->fits->matrix + entry;
    const double *sound = rig_fetch(rig, place, 1);
    rig_store(rig, place, &value, 1);
    rig_run(rig, OP_FACTOR_SOLVE);
    if (!rig_state(rig, 0).unsolved)
        fail_msg("%s: solved with %g in entry %ld", rig->problem->name, value, (long)entry);
    rig_store(rig, place, sound, 1);
    assert_step(rig);
}

/* In both layouts the first and last entries are on the diagonal, and the second is below it. */
static void check_bad_matrix(Backend *const *backends, Problem *problem, System system) {
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = system, .problem = problem};
        open_linearised(&rig);
        int64_t entries =
            system == SYSTEM_DUAL ? matrix_entries(rig.fits) : pair_entries(&problem->network);
        assert_recovers(&rig, 0, -1e30);
        assert_recovers(&rig, entries - 1, -1e30);
        assert_recovers(&rig, entries - 1, NAN);
        assert_recovers(&rig, entries > 1, NAN);
        rig_close(&rig);
    }
}

void check_bad_packed_matrix(Backend *const *backends, Problem *problem) {
    check_bad_matrix(backends, problem, SYSTEM_NORMAL);
}

void check_bad_dual_matrix(Backend *const *backends, Problem *problem) {
    check_bad_matrix(backends, problem, SYSTEM_DUAL);
}

static Traces reference_traces(Problem *problem, double order, double decay) {
    double occam = 0;
    double gamma = reference_gamma(problem, decay, &occam);
    return (Traces){(order - gamma) / decay, occam + order * log(decay)};
}

static void check_trace(Backend *const *backends, Problem *problem, System system) {
    Traces expected = {NAN, NAN};
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = system, .problem = problem, .method = MARQ_BR};
        open_linearised(&rig);
        FitState state = rig_state(&rig, 0);
        state.weighing = true;
        rig_set_state(&rig, 0, &state);
        rig_run(&rig, OP_FACTOR_UNDAMPED);
        rig_run(&rig, OP_TRACE);
        if (backend == backends)
            expected = reference_traces(problem, (double)system_order(rig.fits), state.decay);
        int64_t count = trace_parts(rig.fits);
        const double *parts = rig_fetch(&rig, rig.fits->traces, 2 * count);
        Traces found = {0, 0};
        for (int64_t i = 0; i < count; i++)
            found = (Traces){found.inverse + parts[2 * i], found.logarithm + parts[2 * i + 1]};
        assert_agree(&rig, "the inverse's trace", &found.inverse, &expected.inverse, 1);
        assert_agree(&rig, "the logarithm's trace", &found.logarithm, &expected.logarithm, 1);
        state.weighing = false;
        rig_set_state(&rig, 0, &state);
        assert_step(&rig);
        rig_close(&rig);
    }
}

void check_normal_trace(Backend *const *backends, Problem *problem) {
    check_trace(backends, problem, SYSTEM_NORMAL);
}

void check_dual_trace(Backend *const *backends, Problem *problem) {
    check_trace(backends, problem, SYSTEM_DUAL);
}
