/* Runs a program's chores on the crew. */
#include "kernels/cpu/dense.h"

#ifdef __SSE__
#include <pmmintrin.h>
#endif

#include "kernels/cpu/dense_plan.h"
#include "kernels/cpu/machine.h"
#include "kernels/cpu/tasks.h"

/* What a cell's formula and a slot's row cost, in multiply-adds. */
static const double cell_work = 32, slot_work = 4000;
/* A chore's operands were written by other cores, so it must be longer than a pass to be shared. */
static const double sharing_cost = 4;

/* The host need not wait for a chore of more blocks than this. */
enum { MANY_BLOCKS = 256 };

struct Engine {
    Arena arena;
    Crew crew;
    const DenseKernels *kernels;
    DensePlan plan;
    Score scores[ROUTINES];
};

/* The velocity of a weight with no gradient decays through the subnormal numbers, on which some
 * processors are a hundred times slower. Returns the thread's mode, to be restored. */
static unsigned flush_subnormals(void) {
#ifdef __SSE__
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
#else
    return 0;
#endif
}

static void restore_mode(unsigned mode) {
#ifdef __SSE__
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

static bool takes_whole_rows(const Chore *chore) {
    return chore->kind == CHORE_GATHER || chore->kind == CHORE_LOSS;
}

static int64_t block_count(const DensePlan *plan, const Chore *chore) {
    return pieces(chore->rows, plan->side) *
           (takes_whole_rows(chore) ? 1 : pieces(chore->columns, plan->side));
}

static Split chore_split(const DensePlan *plan, const Chore *chore, int threads) {
    double depth = cell_work + chore->term_count * (double)chore->right[0].rows;
    double work =
        chore->rows * (chore->columns * depth + (takes_whole_rows(chore) ? slot_work : 0));
    work = work * plan->real_bytes / sizeof(double);
    return (Split){split_work(threads, work / sharing_cost, block_count(plan, chore)).parts, work};
}

typedef struct {
    Counter taken;
    const Engine *engine;
    const Chore *chore;
    const Moment *moment;
    int64_t blocks;
    bool shared, scored, is_long;
} Shift;

/* Blocks go down each panel in turn, so that the right factor's stays in the cache. */
static void work_shift(void *job, int part) {
    Shift *shift = job;
    const DensePlan *plan = &shift->engine->plan;
    int64_t down = pieces(shift->chore->rows, plan->side);
    unsigned mode = flush_subnormals();
    for (int64_t next = 0;; next++) {
        int64_t block = shift->shared ? counter_take(&shift->taken) : next;
        if (block >= shift->blocks || (shift->is_long && crew_gives_up(&shift->engine->crew)))
            break;
        Score score = shift->engine->kernels->block(
            shift->chore, shift->moment, (int)(block % down) * plan->side,
            (int)(block / down) * plan->side, plan->scratch + part * plan->scratch_step);
        if (shift->scored)
            plan->scores[block] = score;
    }
    restore_mode(mode);
}

static void add_score(Score *total, Score score) {
    total->loss += score.loss;
    total->error += score.error;
}

static Score run_chore(const Engine *engine, const Chore *chore, const Moment *moment) {
    const DensePlan *plan = &engine->plan;
    Split split =
        engine->crew.team > 1 ? chore_split(plan, chore, engine->crew.team) : (Split){1, 0};
    Shift shift = {.engine = engine,
                   .chore = chore,
                   .moment = moment,
                   .blocks = block_count(plan, chore),
                   .shared = split.parts > 1,
                   .scored = chore->kind == CHORE_LOSS || chore->kind == CHORE_FINISH};
    shift.is_long = shift.blocks > MANY_BLOCKS;
    if (shift.is_long)
        crew_begin(&engine->crew);
    crew_run(&engine->crew, split, work_shift, &shift);
    Score total = {0, 0};
    for (int64_t block = 0; shift.scored && block < shift.blocks; block++)
        add_score(&total, plan->scores[block]);
    return total;
}

static void run(Engine *engine, int routine, int64_t first, int64_t count) {
    const DensePlan *plan = &engine->plan;
    const Agenda *agenda = &plan->agendas[routine];
    const Reducer *reducer = &plan->program->reducer;
    for (int64_t step = first; step < first + count; step++) {
        Moment moment = {.step = step};
        if (routine == ROUTINE_TRAIN)
            moment.stride = stride_at(&plan->program->optimiser, step);
        for (int c = 0; c < agenda->count; c++) {
            if (c == agenda->reduced_from)
                reducer->sum(reducer->user, plan->gradient, plan->gradient_count,
                             plan->real_bytes == sizeof(float), NULL);
            add_score(&engine->scores[routine], run_chore(engine, &agenda->chores[c], &moment));
        }
    }
}

static Score collect(Engine *engine, int routine) {
    Score score = engine->scores[routine];
    engine->scores[routine] = (Score){0, 0};
    return score;
}

static void keep(Engine *engine) {
    for (int l = 0; l < engine->plan.program->link_count; l++) {
        const Panels *parts = engine->plan.links[l].parts;
        memcpy(parts[LINK_KEPT].cells, parts[LINK_WEIGHTS].cells,
               panels_bytes(&engine->plan, parts));
    }
}

/* Copies in from `given`, or if that is NULL out to `taken`. */
static void exchange(const DensePlan *plan, const Panels *matrix, const double *given,
                     double *taken) {
    bool single = plan->real_bytes == sizeof(float);
    float *singles = matrix->cells;
    double *doubles = matrix->cells;
    for (int output = 0; output < matrix->columns; output++) {
        int64_t at = cell_index(matrix, plan->side, 0, output);
        int64_t first = (int64_t)output * matrix->rows;
        for (int64_t i = first; i < first + matrix->rows; i++, at += matrix->pitch) {
            if (!given)
                taken[i] = single ? singles[at] : doubles[at];
            else if (single)
                singles[at] = (float)given[i];
            else
                doubles[at] = given[i];
        }
    }
}

static void put(Engine *engine, int link, LinkPart part, const double *values) {
    exchange(&engine->plan, &engine->plan.links[link].parts[part], values, NULL);
    Chore copy = link_chore(&engine->plan, link, CHORE_COPY);
    if (part == LINK_WEIGHTS)
        run_chore(engine, &copy, NULL);
}

static void get(Engine *engine, int link, LinkPart part, double *values) {
    exchange(&engine->plan, &engine->plan.links[link].parts[part], NULL, values);
}

static double engine_bytes(const Backend *backend, const Program *program) {
    const double bookkeeping = sizeof(Engine) + 1024;
    return dense_plan_bytes(program, cpu_crew(backend).threads) + bookkeeping;
}

static int team_for(const DensePlan *plan, int threads) {
    int team = 1;
    for (const Agenda *agenda = plan->agendas; agenda < plan->agendas + ROUTINES; agenda++)
        for (int c = 0; c < agenda->count; c++)
            team = (int)larger(team, chore_split(plan, &agenda->chores[c], threads).parts);
    return team;
}

static void close_engine(Engine *engine) {
    Arena arena = engine->arena;
    arena_free(&arena);
}

static marq_status open_engine(Backend *backend, const Program *program, Engine **opened,
                               Error *error) {
    Crew crew = cpu_crew(backend);
    Arena arena = {0};
    Engine *engine = TAKE(&arena, Engine, 1);
    TRY(arena_check(&arena, error));
    *engine = (Engine){.arena = arena, .crew = crew};
    *opened = engine;
    void *slab = take_pages(&engine->arena, (int64_t)dense_plan_bytes(program, crew.threads), 1);
    TRY(arena_check(&engine->arena, error));
    engine->kernels = program->precision == MARQ_FLOAT64 ? crew.kernels->dense_double
                                                         : crew.kernels->dense_single;
    engine->plan = dense_plan(program, crew.threads, slab);
    engine->crew.team = team_for(&engine->plan, crew.threads);
    crew_start(&engine->crew);
    return MARQ_OK;
}

Engines cpu_engines(void) {
    return (Engines){engine_bytes, open_engine, close_engine, run, keep, collect, put, get, NULL};
}
