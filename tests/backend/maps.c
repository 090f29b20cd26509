/* Kohonen maps, against brute force in float64 on a grid laid out with real coordinates. */
#include <string.h>

#include "core/random.h"
#include "som/score.h"
#include "som/som.h"
#include "suite.h"
#include "vault.h"

typedef enum { UNIFORM, SHEET, PLANE, FAR_CLUSTERS, COARSE, OUTLIERS, KINDS } Kind;

typedef struct {
    Model model;
    Rows rows;
    int nodes, inputs;
    double *start; /* the codes */
    Random stream;
    uint64_t draws;
} Case;

static double draw(Case *c) {
    return 2 * random_uniform(c->stream, c->draws++) - 1;
}

/* A sheet is a smooth surface, and so full of near ties; so is a small plane among uniform rows.
 * Coarse values give true ties. */
static void draw_point(Case *c, Kind kind, double u, double v, double *cells) {
    double size = kind == OUTLIERS && draw(c) > 0.96 ? 1e4 : 1;
    double centre = kind == FAR_CLUSTERS ? copysign(3000, u) : 0;
    for (int i = 0; i < c->inputs; i++) {
        double cell = kind == SHEET    ? sin(i + 0.3 * u * cos(i) + 0.3 * v * sin(2 * i))
                      : kind == PLANE  ? (0.2 + u * cos(i) + v * sin(2 * i)) / sqrt(c->inputs)
                      : kind == COARSE ? round(draw(c))
                                       : centre + size * draw(c);
        cells[i] = (float)cell;
    }
}

static void make_case(Case *c, Lattice lattice, int inputs, int64_t rows, Kind kind, bool gaps) {
    *c = (Case){.nodes = lattice_nodes(lattice), inputs, .stream = {(uint64_t)(rows * inputs)}};
    Arena *arena = &c->model.arena;
    double *cells = TAKE(arena, double, rows *inputs), *spread = TAKE(arena, double, inputs);
    c->start = TAKE(arena, double, (int64_t)c->nodes *inputs);
    c->model.map = (Map){lattice, .codes = TAKE(arena, double, (int64_t)c->nodes *inputs)};
    c->model.network.inputs = inputs;
    c->model.fill = TAKE(arena, double, inputs);
    c->model.input_scaling.spread = spread;
    c->rows = (Rows){rows, .inputs = cells};
    for (int i = 0; i < inputs; i++)
        spread[i] = 1;
    for (int node = 0, y = 0; node < c->nodes; y = ++node / lattice.width)
        draw_point(c, kind, 2.0 * (node % lattice.width) / lattice.width - 1,
                   2.0 * y / lattice.height - 1, c->start + (int64_t)node * inputs);
    for (int64_t n = 0; n < rows; n++) {
        double u = draw(c);
        draw_point(c, kind == PLANE ? UNIFORM : kind, u, draw(c), cells + n * inputs);
        for (int i = 0; i < inputs && gaps; i++)
            cells[n * inputs + i] = i != n % inputs && draw(c) > 0.6 ? NAN : cells[n * inputs + i];
    }
    memcpy(c->model.map.codes, c->start, sizeof(double) * c->nodes * inputs);
}

static double square(const Case *c, int64_t row, const double *codes, int64_t node) {
    double sum = 0;
    for (int i = 0; i < c->inputs; i++) {
        double offset = c->rows.inputs[row * c->inputs + i] - codes[node * c->inputs + i];
        sum += isnan(offset) ? 0 : offset * offset;
    }
    return sum;
}

static int nearest(const Case *c, int64_t row, const double *codes, int excluded) {
    int best = -1;
    double least = INFINITY;
    for (int node = 0; node < c->nodes; node++) {
        double own = square(c, row, codes, node);
        if (node != excluded && own < least)
            best = node, least = own;
    }
    return best;
}

/* A later node must be nearer; an earlier one may tie to 28 bits. */
static void assert_nearest(const Case *c, int64_t row, int found, int excluded) {
    int best = nearest(c, row, c->start, excluded);
    assert_in_range(found, 0, best);
    assert_int_not_equal(found, excluded);
    assert_true(square(c, row, c->start, found) <= square(c, row, c->start, best) * (1 + 0x1p-28));
}

static void check_winners(Backend *const *backends, Case *c) {
    FOR_BACKENDS (backend, backends) {
        Finder finder = {0};
        Error error;
        int64_t rows = c->rows.count;
        assert_ok(finder_open(&finder, *backend, &c->model, rows, &error), &error);
        assert_int_equal(finder.replica.map.capacity, rows);
        assert_ok(finder_match(&finder, &c->rows, 0, rows, true, &error), &error);
        for (int64_t row = 0; row < rows; row += 1 + rows / 1000) {
            Match match = finder.matches[row];
            assert_nearest(c, row, match.node, -1);
            assert_nearest(c, row, match.second, match.node);
            double distance = sqrt(square(c, row, c->start, match.node));
            assert_near("distance", &match.distance, &distance, 1, 1e-12);
        }
        finder_close(&finder);
    }
    arena_free(&c->model.arena);
}

void test_map_winners(void **state) {
    static const int shapes[][4] = {{2, 1, 1, 1},    {7, 5, 3, 200}, {13, 5, 17, 65},
                                    {31, 17, 6, 70}, {3, 4, 150, 9}, {16, 8, 32, 33}};
    for (int i = 0; i < COUNT(shapes) * KINDS * 2; i++) {
        const int *shape = shapes[i / KINDS / 2];
        Case c;
        make_case(&c, (Lattice){shape[0], shape[1], false, false}, shape[2], shape[3], i % KINDS,
                  i / KINDS % 2);
        check_winners(*state, &c);
    }
}

/* Enough near ties to fill a GPU's queues, and enough rows for every warp to take several tiles. */
void large_map_winners(void **state) {
    Backend *const first[] = {*(Backend **)*state, NULL};
    bool on_gpu = !first[0]->device.is_host;
    for (Kind kind = 0; kind < KINDS; kind++) {
        Case c;
        make_case(&c, (Lattice){90, 70, false, false}, kind == UNIFORM ? 300 : 40,
                  on_gpu ? 20000 : 20, kind, kind == OUTLIERS);
        check_winners(first, &c);
    }
}

static double grid_distance(Lattice lattice, int a, int b) {
    double line = lattice.hexagonal ? sqrt(0.75) : 1, shift = lattice.hexagonal ? 0.5 : 0;
    int ya = a / lattice.width, yb = b / lattice.width;
    double x = a % lattice.width + ya % 2 * shift - b % lattice.width - yb % 2 * shift;
    double y = (ya - yb) * line;
    if (lattice.toroidal)
        x = remainder(x, lattice.width), y = remainder(y, lattice.height * line);
    return hypot(x, y);
}

static double neighborhood(const Case *c, const SomRules *rules, double radius, int a, int b) {
    double distance = grid_distance(c->model.map.lattice, a, b);
    return rules->bubble ? distance <= radius + 1e-9
                         : exp(-distance * distance / (2 * radius * radius));
}

static double *copy_codes(Case *c, const double *codes) {
    double *copy = TAKE(&c->model.arena, double, (int64_t)c->nodes * c->inputs);
    return memcpy(copy, codes, sizeof(double) * c->nodes * c->inputs);
}

static double *reference_epoch(Case *c, const SomRules *rules) {
    double *codes = copy_codes(c, c->start);
    int *winners = TAKE(&c->model.arena, int, c->rows.count);
    for (int64_t n = 0; n < c->rows.count; n++)
        winners[n] = nearest(c, n, c->start, -1);
    for (int at = 0; at < c->nodes * c->inputs; at++) {
        double sum = 0, mass = 0;
        for (int64_t n = 0; n < c->rows.count; n++) {
            double cell = c->rows.inputs[n * c->inputs + at % c->inputs];
            double weight = (c->rows.weights ? c->rows.weights[n] : 1) *
                            neighborhood(c, rules, rules->radius, at / c->inputs, winners[n]);
            if (!isnan(cell))
                sum += weight * cell, mass += weight;
        }
        codes[at] = mass > 0 ? sum / mass : codes[at];
    }
    return codes;
}

static double *reference_steps(Case *c, const SomRules *rules) {
    double *codes = copy_codes(c, c->start);
    for (int64_t n = 0; n < c->rows.count; n++) {
        double t = (double)n / (double)(c->rows.count - 1);
        double radius = (1 - t) * rules->radius + t * rules->final_radius;
        double rate = (1 - t) * rules->rate + t * rules->final_rate;
        int winner = nearest(c, n, codes, -1);
        for (int at = 0; at < c->nodes * c->inputs; at++) {
            double offset = c->rows.inputs[n * c->inputs + at % c->inputs] - codes[at];
            if (!isnan(offset))
                codes[at] += rate * neighborhood(c, rules, radius, at / c->inputs, winner) * offset;
        }
    }
    return codes;
}

static void run_job(Backend *backend, SomJob *job) {
    Comm *comm = NULL;
    Error error;
    assert_ok(comm_open(&comm, true, &error), &error);
    assert_ok(comm_attach(comm, &backend->device, MARQ_REDUCE_AUTO, &error), &error);
    assert_ok(som_train(comm, backend, job, &error), &error);
    comm_close(comm);
}

static SomJob fresh_job(Case *c, SomRules rules) {
    memcpy(c->model.map.codes, c->start, sizeof(double) * c->nodes * c->inputs);
    return (SomJob){&c->model, c->rows, rules, .start = SOM_GIVEN};
}

static void check_training(Backend *const *backends, Case *c, SomRules rules,
                           const double *expected, double tolerance) {
    FOR_BACKENDS (backend, backends) {
        SomJob job = fresh_job(c, rules);
        run_job(*backend, &job);
        assert_near((*backend)->device.name, c->model.map.codes, expected,
                    (int64_t)c->nodes * c->inputs, tolerance);
    }
}

/* Every grid, wide and tall, with both neighbourhoods, with and without gaps and weights. */
void test_map_training(void **state) {
    static const double radii[] = {0.6, 1, 2, 2.7, 9};
    for (int i = 0; i < 64; i++) {
        Case c;
        Lattice lattice = {i & 4 ? 7 : 3, i & 4 ? 4 : 6, i & 1, i & 2};
        make_case(&c, lattice, i % 3 ? 5 : 19, 40 + i, UNIFORM, i & 16);
        SomRules rules = {i & 32, i & 8, true, false, radii[i % 5], 0.55, 0.3, 0.02, .epochs = 1};
        double *weights = TAKE(&c.model.arena, double, c.rows.count);
        for (int64_t n = 0; n < c.rows.count; n++)
            weights[n] = fmax(0, 1 + 1.2 * draw(&c));
        c.rows.weights = !rules.online && i % 7 < 3 ? weights : NULL;
        const double *expected = (rules.online ? reference_steps : reference_epoch)(&c, &rules);
        check_training(*state, &c, rules, expected, rules.online ? 2e-6 : 2e-7);
        arena_free(&c.model.arena);
    }
}

/* After the first epoch, or within it if an online one has several chunks. */
static bool stop_early(void *calls) {
    return ++*(int *)calls == 2;
}

/* The first back end, made to stop and go on, against the CPU in one go. */
static void check_same_bits(Backend *backend, Case *c, bool online) {
    Backend *cpu = NULL;
    Error error;
    assert_ok(cpu_open(3, &cpu, &error), &error);
    SomRules rules = {online, false, false, true, 4, 0.8, 0.5, 0.01, 3, 7};
    SomJob job = fresh_job(c, rules);
    run_job(cpu, &job);
    cpu->close(cpu);
    const double *expected = copy_codes(c, c->model.map.codes);
    job = fresh_job(c, rules);
    Vault vault;
    job.watch = (Watch){.attend = stop_early, .user = &(int){0}, .keeper = vault_open(&vault)};
    run_job(backend, &job);
    assert_int_equal(job.outcome.stop, MARQ_STOP_CANCELLED);
    job = fresh_job(c, rules);
    job.watch.keeper = vault_reopen(&vault);
    run_job(backend, &job);
    snapshot_free(&vault.state);
    assert_int_equal(job.epoch, rules.epochs);
    assert_near("codes", c->model.map.codes, expected, (int64_t)c->nodes * c->inputs, 0);
    arena_free(&c->model.arena);
}

void test_map_repeats(void **state) {
    for (int i = 0; i < 8; i++) {
        Case c;
        make_case(&c, (Lattice){i & 2 ? 23 : 5, 6, i & 2, i & 4}, i & 2 ? 70 : 3, 300, UNIFORM,
                  i & 4);
        check_same_bits(*(Backend **)*state, &c, i & 1);
    }
}

/* On a GPU, these online maps take a cluster, all blocks, and memory off the chip. */
void large_map_repeats(void **state) {
    static const int shapes[][4] = {{25, 24, 100, 2500},
                                    {100, 90, 100, 300},
                                    {300, 2, 3, 300},
                                    {130, 90, 785, 20},
                                    {4, 2, 15000, 9}};
    Backend *backend = *(Backend **)*state;
    for (int i = 0; i < 2 * (backend->device.is_host ? 1 : COUNT(shapes)); i++) {
        const int *shape = shapes[i / 2];
        Case c;
        make_case(&c, (Lattice){shape[0], shape[1], i % 3, false}, shape[2], shape[3], UNIFORM,
                  i % 4 > 1);
        check_same_bits(backend, &c, i % 2);
    }
}
