#include "dense_reference.h"

#include "reference.h"
#include "suite.h"

typedef double Real;
#include "kernels/dense_cells.h"

typedef struct {
    double *parts[LINK_PARTS];
    double *rounded, *gradient;
    int64_t size;
} PlainLink;

struct Engine {
    Arena arena;
    const Interpreter *interpreter;
    const Program *program;
    PlainLink *links;
    Score scores[ROUTINES];
    double **batches; /* of one slot, since each goes through the whole routine in turn */
    double *sums, *leaning;
};

/* One slot at one step. */
typedef struct {
    Engine *engine;
    const Dealer *dealer;
    int64_t step;
    int slot;
    int64_t row;
    double weight;
    Score *score;
} Visit;

static double rounded(const Engine *engine, double value) {
    marq_precision precision = engine->program->precision;
    if (precision == MARQ_FLOAT64 || precision == MARQ_FLOAT32)
        return value;
    int bits = precision == MARQ_TF32 ? 11 : 8;
    int exponent = 0;
    double fraction = frexp(value, &exponent);
    return ldexp(round(fraction * (1 << bits)), exponent - bits);
}

static double *cells_of(const Visit *visit, int batch) {
    return visit->engine->batches[batch];
}

static double draw_for(const Visit *visit, const Stage *stage, int column) {
    return cell_draw(draw_key(visit->dealer, stage, visit->step, visit->slot), column);
}

static double kept_share(const Visit *visit, const Stage *stage, int column) {
    if (stage->dropout == 0)
        return 1;
    return draw_for(visit, stage, column) < stage->dropout ? 0 : 1 / (1 - stage->dropout);
}

static double activated(const Visit *visit, Activation f, double z) {
    if (f.kind == MARQ_RELU)
        return z + visit->engine->interpreter->lean > 0 ? fmax(z, 1e-20) : 0;
    return (double)reference_activation(f, z);
}

static double slope_where(Activation f, double y) {
    switch (f.kind) {
    case MARQ_TANH:
        return f.slope * (f.amplitude - y * y / f.amplitude);
    case MARQ_LOGISTIC:
        return f.slope * y * (1 - y);
    case MARQ_BIPOLAR:
        return f.slope * (1 - y * y) / 2;
    case MARQ_RELU:
        return y > 0;
    default:
        return 1;
    }
}

/* Fills the engine's `sums`, and returns how many there are. */
static int multiply(const Visit *visit, const Stage *stage) {
    Link size = visit->engine->program->links[stage->link];
    const double *matrix = visit->engine->links[stage->link].rounded;
    const double *in = cells_of(visit, stage->in);
    double *z = visit->engine->sums;
    int width = stage->backward ? size.inputs : size.outputs;
    memset(z, 0, (width + 1) * sizeof *z);
    for (int j = 0; j <= size.outputs; j++, matrix += size.inputs + 1) {
        double sum = 0;
        for (int i = 0; i <= size.inputs && stage->backward; i++)
            z[i] += in[j] * matrix[i];
        for (int i = 0; i <= size.inputs && !stage->backward; i++)
            sum += in[i] * matrix[i];
        if (!stage->backward)
            z[j] = sum;
    }
    return width;
}

static void write_out(const Visit *visit, const Stage *stage, int column, double value) {
    if (stage->out != NO_BATCH)
        cells_of(visit, stage->out)[column] = rounded(visit->engine, value);
}

static void gather(const Visit *visit, const Stage *stage) {
    int width = visit->engine->program->widths[stage->out];
    for (int i = 0; i < width; i++) {
        double input = visit->row < 0 ? 0 : visit->dealer->rows.inputs[visit->row * width + i];
        write_out(visit, stage, i, input * kept_share(visit, stage, i));
    }
    write_out(visit, stage, width, 1);
}

/* Scores the miss, and returns it. */
static double compare(const Visit *visit, const Stage *stage, int column, double y) {
    double miss = cells_of(visit, stage->other)[column] - y;
    visit->score->loss += visit->weight * miss * miss;
    return miss;
}

static void activate_slot(const Visit *visit, const Stage *stage, int width) {
    double factor = stage->sign ? stage->sign * visit->weight : 1;
    for (int j = 0; j < width; j++) {
        double y = activated(visit, stage->activation, visit->engine->sums[j]);
        if (stage->drawn != NO_BATCH)
            cells_of(visit, stage->drawn)[j] =
                draw_for(visit, stage, j) < y + visit->engine->interpreter->lean / 4;
        if (stage->other != NO_BATCH)
            compare(visit, stage, j, y);
        write_out(visit, stage, j, factor * y * kept_share(visit, stage, j));
    }
    write_out(visit, stage, width, factor);
    if (stage->drawn != NO_BATCH)
        cells_of(visit, stage->drawn)[width] = 1;
}

static void derive_slot(const Visit *visit, const Stage *stage, int width) {
    for (int j = 0; j < width; j++) {
        double kept = kept_share(visit, stage, j);
        double slope =
            kept ? slope_where(stage->activation, cells_of(visit, stage->other)[j] / kept) : 0;
        write_out(visit, stage, j, kept * slope * visit->engine->sums[j]);
    }
}

static void rebuild_slot(const Visit *visit, const Stage *stage, int width) {
    for (int j = 0; j < width; j++) {
        double y = activated(visit, stage->activation, visit->engine->sums[j]);
        write_out(visit, stage, j, visit->weight * compare(visit, stage, j, y));
    }
}

static void score_outputs(const Visit *visit, const double *outputs, const double *targets,
                          int width) {
    const Interpreter *interpreter = visit->engine->interpreter;
    marq_measure measure = visit->engine->program->fit->rules.measure;
    double *leaning = visit->engine->leaning;
    /* One hidden value that is rounded the other way moves an output by a whole unit of it. */
    double lean = measure == MARQ_MISCLASSIFIED ? 5 * interpreter->lean : 0;
    for (int k = 0; k < width; k++)
        leaning[k] = outputs[k] + (lean != 0 ? lean * (targets[k] - 0.5) : 0);
    visit->score->loss +=
        visit->weight * reference_row_score(interpreter->problem, outputs, targets, measure).loss;
    visit->score->error +=
        visit->weight * reference_row_score(interpreter->problem, leaning, targets, measure).error;
}

static void judge_slot(const Visit *visit, const Stage *stage, int width) {
    const Network *network = &visit->engine->program->fit->network;
    Activation f = network->layer[network->depth - 1].activation;
    double *y = visit->engine->sums;
    double total = 0;
    for (int k = 0; k < width; k++) {
        y[k] = f.kind == MARQ_SOFTMAX ? exp(y[k]) : activated(visit, f, y[k]);
        total += y[k];
    }
    const double *targets =
        visit->row < 0 ? NULL : visit->dealer->rows.targets + visit->row * width;
    for (int k = 0; k < width; k++) {
        y[k] /= f.kind == MARQ_SOFTMAX ? total : 1;
        double slope = network->loss == MARQ_SQUARED_ERROR ? slope_where(f, y[k]) : f.slope;
        double miss = targets && !isnan(targets[k]) ? targets[k] - y[k] : 0;
        write_out(visit, stage, k, visit->weight * slope * miss);
    }
    if (targets)
        score_outputs(visit, y, targets, width);
}

static void add_terms(const Visit *visit, const Stage *stage) {
    Link size = visit->engine->program->links[stage->link];
    for (int t = 0; t < stage->term_count; t++) {
        const double *deltas = cells_of(visit, stage->terms[t].deltas);
        const double *values = cells_of(visit, stage->terms[t].values);
        double *gradient = visit->engine->links[stage->link].gradient;
        for (int j = 0; j <= size.outputs; j++)
            for (int i = 0; i <= size.inputs; i++)
                *gradient++ += deltas[j] * values[i];
    }
}

static void do_stage(const Visit *visit, const Stage *stage) {
    static void (*const finish[])(const Visit *, const Stage *,
                                  int) = {[STAGE_ACTIVATE] = activate_slot,
                                          [STAGE_DERIVE] = derive_slot,
                                          [STAGE_REBUILD] = rebuild_slot,
                                          [STAGE_LOSS] = judge_slot};
    if (stage->kind == STAGE_GATHER)
        gather(visit, stage);
    else if (stage->kind == STAGE_UPDATE)
        add_terms(visit, stage);
    else
        finish[stage->kind](visit, stage, multiply(visit, stage));
}

static double rate_at(const Optimiser *optimiser, int64_t step) {
    double done = (double)step / (double)optimiser->steps;
    double shares[] = {[MARQ_CONSTANT_RATE] = 1,
                       [MARQ_COSINE_RATE] = pow(cos(M_PI_2 * done), 2),
                       [MARQ_LINEAR_RATE] = 1 - done,
                       [MARQ_EXPONENTIAL_RATE] = exp(-done * log(100))};
    return optimiser->rate * shares[optimiser->schedule] *
           fmin(1, (double)(step + 1) / fmax(1, (double)optimiser->warm_up));
}

/* Kingma and Ba's Adam, with Loshchilov and Hutter's decay. Both go along the negative gradient. */
static void move_link(const Optimiser *o, PlainLink *link, int64_t step) {
    double *weights = link->parts[LINK_WEIGHTS];
    double *velocity = link->parts[LINK_VELOCITY];
    double *squares = link->parts[LINK_SQUARES];
    double rate = rate_at(o, step);
    double first_share = 1 - pow(o->momentum, (double)step + 1);
    double second_share = 1 - pow(o->square_momentum, (double)step + 1);
    for (int64_t i = 0; i < link->size; i++) {
        double downhill = o->scale * link->gradient[i];
        link->gradient[i] = 0;
        if (o->adam) {
            velocity[i] = o->momentum * velocity[i] + (1 - o->momentum) * downhill;
            squares[i] =
                o->square_momentum * squares[i] + (1 - o->square_momentum) * downhill * downhill;
            weights[i] =
                (1 - rate * o->decay) * weights[i] +
                rate * velocity[i] / first_share / (sqrt(squares[i] / second_share) + o->epsilon);
        } else {
            velocity[i] = o->momentum * velocity[i] + downhill - o->decay * weights[i];
            weights[i] += rate * velocity[i];
        }
    }
}

static void round_link(const Engine *engine, PlainLink *link) {
    for (int64_t i = 0; i < link->size; i++)
        link->rounded[i] = rounded(engine, link->parts[LINK_WEIGHTS][i]);
}

static void update(const Engine *engine, PlainLink *link, int64_t step) {
    const Reducer *reducer = &engine->program->reducer;
    if (reducer->sum)
        reducer->sum(reducer->user, link->gradient, link->size, false, NULL);
    move_link(&engine->program->optimiser, link, step);
    round_link(engine, link);
}

static void run(Engine *engine, int which, int64_t first, int64_t count) {
    const Routine *routine = &engine->program->routines[which];
    const Dealer *dealer = &routine->dealer;
    for (int64_t step = first; step < first + count; step++) {
        for (int slot = 0; slot < dealer->slots; slot++) {
            int64_t row = dealt_row(dealer, step, slot);
            double weight = row < 0 ? 0 : dealer->rows.weights ? dealer->rows.weights[row] : 1;
            Visit visit = {engine, dealer, step, slot, row, weight, &engine->scores[which]};
            for (int s = 0; s < routine->stage_count; s++)
                do_stage(&visit, &routine->stages[s]);
        }
        for (int s = 0; s < routine->stage_count; s++)
            if (routine->stages[s].kind == STAGE_UPDATE)
                update(engine, &engine->links[routine->stages[s].link], step);
    }
}

static void get(Engine *engine, int link, LinkPart part, double *values) {
    memcpy(values, engine->links[link].parts[part], engine->links[link].size * sizeof *values);
}

static void put(Engine *engine, int link, LinkPart part, const double *values) {
    memcpy(engine->links[link].parts[part], values, engine->links[link].size * sizeof *values);
    round_link(engine, &engine->links[link]);
}

static void keep(Engine *engine) {
    for (int l = 0; l < engine->program->link_count; l++)
        get(engine, l, LINK_WEIGHTS, engine->links[l].parts[LINK_KEPT]);
}

static Score collect(Engine *engine, int routine) {
    Score score = engine->scores[routine];
    memset(&engine->scores[routine], 0, sizeof score);
    return score;
}

static PlainLink take_link(Arena *arena, Link shape) {
    PlainLink link = {.size = (int64_t)(shape.inputs + 1) * (shape.outputs + 1)};
    for (LinkPart part = 0; part < LINK_PARTS; part++)
        link.parts[part] = TAKE(arena, double, link.size);
    link.rounded = TAKE(arena, double, link.size);
    link.gradient = TAKE(arena, double, link.size);
    return link;
}

static marq_status open_engine(Backend *backend, const Program *program, Engine **opened,
                               Error *error) {
    const Network *network = &program->fit->network;
    Engine *engine = *opened = test_calloc(1, sizeof *engine);
    Arena *arena = &engine->arena;
    engine->interpreter = (Interpreter *)backend;
    engine->program = program;
    engine->links = TAKE(arena, PlainLink, program->link_count);
    engine->batches = TAKE(arena, double *, program->batch_count);
    engine->sums = TAKE(arena, double, network->all_inputs + network->outputs);
    engine->leaning = TAKE(arena, double, network->outputs);
    TRY(arena_check(arena, error));
    for (int l = 0; l < program->link_count; l++)
        engine->links[l] = take_link(arena, program->links[l]);
    for (int b = 0; b < program->batch_count; b++)
        engine->batches[b] = TAKE(arena, double, program->widths[b] + 1);
    return arena_check(arena, error);
}

static void close_engine(Engine *engine) {
    arena_free(&engine->arena);
    test_free(engine);
}

Interpreter interpreter_for(const Problem *problem, double lean) {
    Engines engines = {NULL, open_engine, close_engine, run, keep, collect, put, get};
    return (Interpreter){
        {.device = {.is_host = true, .name = "reference"}, .engines = engines}, problem, lean};
}
