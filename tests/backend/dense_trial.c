#include "dense_trial.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#include "dense_reference.h"
#include "suite.h"

enum { RESUMED_STEP = 1234, MOST_LINKS = 5, MOST_RUNS = 3, SCORES = 2 * ROUTINES * MOST_RUNS };

/* The reference rounds its operands too, so a back end differs only by float sums, and by the few
 * operands that those put on the other side of a rounding. */
static const struct {
    const char *name;
    double tolerance; /* of the norm of a link's change */
    double lean;      /* more than rounding moves a sum */
} PRECISIONS[] = {[MARQ_FLOAT64] = {"float64", 1e-10, 0},
                  [MARQ_FLOAT32] = {"float32", 5e-5, 4e-6},
                  [MARQ_TF32] = {"tf32", 2e-3, 2e-4},
                  [MARQ_BFLOAT16] = {"bfloat16", 1.5e-2, 1.5e-3}};

/* All that an engine gives back. The weights and their kept copy are changes from the start. */
typedef struct {
    double *links[MOST_LINKS][LINK_PARTS];
    double scores[SCORES];
} Record;

/* One back end's run of a trial. */
typedef struct {
    Trial *trial;
    Backend *backend;
    Arena arena;
    Fit fit;
    Program program;
    Engine *engine;
    int64_t sums; /* calls of the reducer */
} Play;

static int64_t link_size(const Trial *trial, int link) {
    const Layer *layer = &trial->problem.network.layer[link];
    return (int64_t)(layer->inputs + 1) * (layer->outputs + 1);
}

static void double_values(void *user, void *values, int64_t count, bool single, void *stream) {
    (void)stream;
    Play *play = user;
    Device *device = &play->backend->device;
    size_t bytes = count * (single ? sizeof(float) : sizeof(double));
    void *host = device->is_host ? values : test_malloc(bytes);
    if (!device->is_host)
        device->download(device, host, values, bytes);
    for (int64_t i = 0; i < count; i++) {
        if (single)
            ((float *)host)[i] *= 2;
        else
            ((double *)host)[i] *= 2;
    }
    if (!device->is_host) {
        device->upload(device, values, host, bytes);
        test_free(host);
    }
    play->sums++;
}

static bool is_reference(const Backend *backend) {
    return !backend->device.allocate;
}

static const double *place_outputs(Play *play, const double *host) {
    Rows carrier = {.count = play->fit.network.outputs, .weights = host};
    return rig_place_rows(&(Rig){.backend = play->backend}, &play->fit.network, carrier).weights;
}

static void place_data(Play *play) {
    const Trial *trial = play->trial;
    const Problem *problem = &trial->problem;
    Rig rig = {.backend = play->backend};
    bool plain = is_reference(play->backend);
    Fit *fit = &play->fit;
    fit->network = problem->network;
    fit->rules.measure = trial->measure;
    fit->centre = place_outputs(play, problem->centre);
    fit->spread = place_outputs(play, problem->spread);
    Rows train = plain ? problem->train : rig_place_rows(&rig, &fit->network, problem->given_train);
    train.first = trial->rows_before;
    train.targets = trial->recipe == BACKPROPAGATION ? train.targets : NULL;
    int64_t all_rows = train.first + train.count + trial->rows_after;
    play->program.routines[ROUTINE_TRAIN].dealer =
        dealer_shuffled(train, all_rows, trial->batch, problem->seed);
    play->program.routines[ROUTINE_TRAIN].dealer.window_rows = trial->window_rows;
    if (trial->validation_slots)
        play->program.routines[ROUTINE_VALIDATE].dealer =
            dealer_in_order(plain ? problem->validation
                                  : rig_place_rows(&rig, &fit->network, problem->given_validation),
                            trial->validation_slots);
}

static marq_status open_play(Play *play, Error *error) {
    const Trial *trial = play->trial;
    const Network *network = &trial->problem.network;
    Program *program = &play->program;
    *program =
        (Program){.precision = trial->precision, .optimiser = trial->optimiser, .fit = &play->fit};
    program->optimiser.steps = (trial->resumes ? RESUMED_STEP * 2 : 1) + trial->steps;
    if (trial->reduces)
        program->reducer = (Reducer){double_values, play, false};
    place_data(play);
    if (trial->recipe == BACKPROPAGATION)
        TRY(program_backpropagation(program, network, trial->dropout, &play->arena, error));
    else if (trial->recipe == CONTRAST)
        TRY(program_contrast(program, network, network->depth - 1, trial->visible,
                             trial->gibbs_steps, &play->arena, error));
    else
        TRY(program_autoencoder(program, network, network->depth, trial->visible, &play->arena,
                                error));
    return play->backend->engines.open(play->backend, program, &play->engine, error);
}

/* Floats, so that every precision starts alike. */
static double *draw_start(Trial *trial, int link, LinkPart part) {
    const Layer *layer = &trial->problem.network.layer[link];
    double *values = problem_vector(&trial->problem, link_size(trial, link));
    for (int64_t i = 0; i < link_size(trial, link); i++) {
        double noise = (double)(i * i % 1009) / 504 - 1;
        if (part != LINK_WEIGHTS)
            values[i] = (float)(part == LINK_VELOCITY ? 0.01 * noise : 1e-3 * (1.5 + noise));
        else if (i >= (int64_t)layer->outputs * (layer->inputs + 1))
            values[i] = (float)(0.3 * noise);
        else
            values[i] = (float)trial->problem.weights[layer->first_weight + i];
    }
    return values;
}

static bool is_given(const Trial *trial, LinkPart part) {
    return part == LINK_WEIGHTS || (trial->resumes && part != LINK_KEPT);
}

static Record start_of(Trial *trial) {
    Record start = {0};
    for (int l = 0; l < trial->problem.network.depth; l++)
        for (LinkPart part = 0; part < LINK_PARTS; part++)
            if (is_given(trial, part))
                start.links[l][part] = draw_start(trial, l, part);
    return start;
}

static void validate(Play *play) {
    const Routine *routine = &play->program.routines[ROUTINE_VALIDATE];
    int64_t sums = play->sums;
    if (routine->stage_count)
        play->backend->engines.run(play->engine, ROUTINE_VALIDATE, 0, routine->dealer.epoch_steps);
    assert_int_equal(play->sums, sums);
}

/* Runs of 1 step, 3 and the rest, each in calls of at most `call_steps`. Keeps before the last. */
static void run_steps(Play *play, int64_t call_steps, double *scores) {
    const Engines *engines = &play->backend->engines;
    int64_t first = play->trial->resumes ? RESUMED_STEP : 0;
    int64_t steps = play->trial->steps;
    int64_t bounds[MOST_RUNS + 1] = {0, 1, smaller(4, steps), steps};
    for (int r = 0; r < MOST_RUNS && bounds[r] < steps; r++) {
        engines->keep(play->engine);
        for (int64_t step = bounds[r]; step < bounds[r + 1]; step += call_steps)
            engines->run(play->engine, ROUTINE_TRAIN, first + step,
                         smaller(call_steps, bounds[r + 1] - step));
        validate(play);
        for (int routine = 0; routine < ROUTINES; routine++) {
            Score score = engines->collect(play->engine, routine);
            *scores++ = score.loss;
            *scores++ = play->trial->recipe == BACKPROPAGATION ? score.error : 0;
        }
    }
}

static double *get_change(Play *play, const Record *start, int link, LinkPart part) {
    int64_t size = link_size(play->trial, link);
    double *values = problem_vector(&play->trial->problem, size);
    play->backend->engines.get(play->engine, link, part, values);
    for (int64_t i = 0; i < size && (part == LINK_WEIGHTS || part == LINK_KEPT); i++)
        values[i] -= start->links[link][LINK_WEIGHTS][i];
    return values;
}

static void close_play(Play *play, int mark) {
    Device *device = &play->backend->device;
    Error error;
    bool idle = false;
    if (device->poll)
        assert_ok(device->poll(device, &idle, &error), &error);
    play->backend->engines.close(play->engine);
    if (device->release)
        device->release(device, mark);
    arena_free(&play->arena);
}

static Record play_on(Backend *backend, Trial *trial, const Record *start, int64_t call_steps) {
    Play play = {.trial = trial, .backend = backend};
    int mark = backend->device.mark ? backend->device.mark(&backend->device) : 0;
    Error error;
    assert_ok(open_play(&play, &error), &error);
    assert_int_equal(play.sums, 0);
    for (int l = 0; l < trial->problem.network.depth; l++)
        for (LinkPart part = 0; part < LINK_PARTS; part++)
            if (is_given(trial, part))
                backend->engines.put(play.engine, l, part, start->links[l][part]);
    Record record = {0};
    run_steps(&play, call_steps, record.scores);
    for (int l = 0; l < trial->problem.network.depth; l++)
        for (LinkPart part = 0; part < LINK_PARTS; part++)
            record.links[l][part] = get_change(&play, start, l, part);
    close_play(&play, mark);
    return record;
}

/* With no `b`, the norm. */
static double distance(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += b ? (a[i] - b[i]) * (a[i] - b[i]) : a[i] * a[i];
    return sqrt(sum);
}

/* The reference's results: as they are, and with all near ties gone one way and the other. */
typedef struct {
    Record start, exact, leaning[2];
} Expected;

static double allowed_miss(const Trial *trial, const Expected *expected, int link, LinkPart part) {
    if (trial->recipe == CONTRAST && link < trial->problem.network.depth - 1)
        return 0;
    /* A small link's change may all but cancel, while its errors follow the others'. */
    double scale = 0;
    for (int l = 0; l < trial->problem.network.depth; l++)
        scale += (l == link ? 1 : 0.02) *
                 distance(expected->exact.links[l][part], NULL, link_size(trial, l));
    int64_t size = link_size(trial, link);
    double allowed = PRECISIONS[trial->precision].tolerance * scale;
    for (int way = 0; way < 2; way++)
        allowed += 2 * distance(expected->leaning[way].links[link][part],
                                expected->exact.links[link][part], size);
    /* Every step rounds the weights themselves, however little they move. */
    double unit = trial->precision == MARQ_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
    if (part == LINK_WEIGHTS || part == LINK_KEPT)
        allowed += unit * sqrt((double)trial->steps) *
                   distance(expected->start.links[link][LINK_WEIGHTS], NULL, size);
    return allowed;
}

static void assert_links(const char *label, const Trial *trial, const Expected *expected,
                         const Record *found) {
    static const char *const parts[] = {"weights", "kept weights", "velocity", "squares"};
    for (int l = 0; l < trial->problem.network.depth; l++) {
        for (LinkPart part = 0; part < LINK_PARTS; part++) {
            const double *exact = expected->exact.links[l][part];
            double miss = distance(found->links[l][part], exact, link_size(trial, l));
            double allowed = allowed_miss(trial, expected, l, part);
            double norm = distance(exact, NULL, link_size(trial, l));
            if (!(miss <= allowed && allowed < INFINITY))
                fail_msg("%s: link %d's %s are off by %g, not at most %g, in a norm of %g", label,
                         l, parts[part], miss, allowed, norm);
        }
    }
}

static void assert_scores(const char *label, const Trial *trial, const Expected *expected,
                          const Record *found) {
    for (int s = 0; s < SCORES; s++) {
        double exact = expected->exact.scores[s];
        double allowed = PRECISIONS[trial->precision].tolerance * fabs(exact);
        for (int way = 0; way < 2; way++)
            allowed += 2 * fabs(expected->leaning[way].scores[s] - exact);
        if (!(fabs(found->scores[s] - exact) <= allowed && allowed < INFINITY))
            fail_msg("%s: run %d's %s %s is %.12g, not %.12g within %g", label, s / 4,
                     s & 2 ? "validation" : "training", s & 1 ? "error" : "loss", found->scores[s],
                     exact, allowed);
    }
}

static void assert_same_bits(const char *label, const Trial *trial, const Record *a,
                             const Record *b) {
    bool same = true;
    for (int s = 0; s < SCORES; s++)
        same &= a->scores[s] == b->scores[s];
    for (int l = 0; l < trial->problem.network.depth; l++)
        for (LinkPart part = 0; part < LINK_PARTS; part++)
            same &= memcmp(a->links[l][part], b->links[l][part],
                           link_size(trial, l) * sizeof(double)) == 0;
    if (!same)
        fail_msg("%s: a second run, in single steps, gave other bits", label);
}

static bool can_flip(const Trial *trial) {
    bool kinked = false;
    for (int l = 0; l < trial->problem.network.depth; l++)
        kinked |= trial->problem.network.layer[l].activation.kind == MARQ_RELU;
    return trial->precision != MARQ_FLOAT64 &&
           (kinked || trial->recipe == CONTRAST || trial->measure == MARQ_MISCLASSIFIED);
}

static Expected expect(Trial *trial) {
    Expected expected = {.start = start_of(trial)};
    Interpreter interpreter = interpreter_for(&trial->problem, 0);
    expected.exact = play_on(&interpreter.backend, trial, &expected.start, trial->steps);
    for (int way = 0; way < 2; way++) {
        interpreter.lean = (way ? -1 : 1) * PRECISIONS[trial->precision].lean;
        expected.leaning[way] =
            can_flip(trial) ? play_on(&interpreter.backend, trial, &expected.start, trial->steps)
                            : expected.exact;
    }
    return expected;
}

/* A CPU's first two back ends differ only in their threads, and so are each other's second run. */
void trial_check(Backend *const *backends, Trial *trial) {
    Expected expected = expect(trial);
    FOR_BACKENDS (backend, backends) {
        char label[300];
        (void)snprintf(label, sizeof label, "%s; %s; %s, %s, batch %ld, %ld steps",
                       (*backend)->device.name, trial->problem.name,
                       PRECISIONS[trial->precision].name, trial->optimiser.adam ? "adam" : "sgd",
                       (long)trial->batch, (long)trial->steps);
        Record found = play_on(*backend, trial, &expected.start, trial->steps);
        assert_links(label, trial, &expected, &found);
        assert_scores(label, trial, &expected, &found);
        if (backend == backends) {
            Record again = play_on(backends[1] ? backends[1] : *backend, trial, &expected.start, 1);
            assert_same_bits(label, trial, &found, &again);
            backend += backends[1] != NULL;
        }
    }
}
