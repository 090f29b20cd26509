#include "api/options.h"

#include <string.h>

#include "core/names.h"
#include "train/train.h"

const char *const TASK_NAMES[] = {"regress", "classify", NULL};
const char *const SPLIT_NAMES[] = {"shuffled", "stratified", "contiguous", "forward", NULL};
static const char *const SCALE_NAMES[] = {"zscore", "minmax", "none", "common", NULL};
static const char *const NEIGHBORHOOD_NAMES[] = {"gaussian", "bubble", NULL};
static const char *const MAP_START_NAMES[] = {"pca", "rows", NULL};
static const char *const ANSWER_NAMES[] = {"no", "yes", NULL};
static const char *const CONJUGACY_NAMES[] = {"polak-ribiere", "fletcher-reeves", NULL};

enum {
    SEARCH = MARQ_FOR_SEARCH,
    TRAIN = MARQ_FOR_TRAIN | SEARCH,
    VARY = TRAIN | MARQ_VARIES,
    SOM = MARQ_FOR_SOM,
    MAP = SOM | SEARCH | MARQ_VARIES,
    SCORE = TRAIN | SOM | MARQ_FOR_EVALUATE | MARQ_FOR_REPORT,
    COMPUTE = SCORE | MARQ_FOR_PREDICT,
    CHOOSE = COMPUTE | MARQ_FOR_CONVERT,
    READ = CHOOSE | MARQ_FOR_INSPECT | MARQ_FOR_EXPORT
};

#define FIELD(field, kind_) .offset = offsetof(marq_settings, field), .kind = OPTION_##kind_
#define CHOICE(field, names) FIELD(field, CHOICE), .choices = (names)

// clang-format off
const Option OPTIONS[] = {
    {"Columns", "target", "COLS", "the columns to predict, by name or 1-based number: a,b or 9:12 "
     "(default: the last, or the model's; a map has labels only if asked)", CHOOSE, FIELD(target, LIST)},
    {0, "ignore", "COLS", "columns to leave out", CHOOSE, FIELD(ignore, LIST)},
    {0, "keep", "COLS", "columns to copy to the output, such as an identifier", MARQ_FOR_PREDICT,
     FIELD(keep, LIST)},
    {0, "categories", "COLS", "columns whose values are categories, although some or all are "
     "numbers", READ, FIELD(categories, LIST)},
    {0, "weights", "COL", "a column of row weights", SCORE, FIELD(weights, TEXT)},
    {0, "task", "NAME", "the kind of target (default: classify if it is text)", CHOOSE,
     CHOICE(task, TASK_NAMES), .inherited = true},

    {"Time series", "lags", "LAGS", "the targets of so many earlier rows are inputs too, such as 3 "
     "or 1:3,24; rows are then split in time order", TRAIN, FIELD(lags, TEXT), .inherited = true},
    {0, "input-lags", "LAGS", "the same for the inputs, where 0 is the row itself (default: 0 and "
     "the --lags)", TRAIN, FIELD(input_lags, TEXT), .inherited = true},
    {0, "closed-loop", NULL, "after the first rows, feed back predictions instead of the targets",
     MARQ_FOR_PREDICT | MARQ_FOR_EVALUATE, CHOICE(closed_loop, ANSWER_NAMES)},

    {"Search", "folds", "K", "for cross-validation", SEARCH, FIELD(folds, COUNT)},
    {0, "restarts", "R", "fits from different starts on each fold, of which the best is scored",
     SEARCH, FIELD(restarts, COUNT)},
    {0, "split", "NAME", "how rows are dealt into folds (default: forward with lags, "
     "stratified for classes, else shuffled)", SEARCH, CHOICE(split, SPLIT_NAMES)},
    {0, "group", "COL", "rows with the same value in this column are held out together", SEARCH,
     FIELD(group, TEXT)},
    {0, "group-pattern", "REGEX", "group by what this matches in that value, or by its first part "
     "in brackets, such as '(.*)_'", SEARCH, FIELD(group_pattern, TEXT)},
    {0, "samples", "N", "try this many candidates, drawn at random (default: all)", SEARCH,
     FIELD(samples, COUNT), .range = POSITIVE},
    {0, "halving", NULL, "drop poor candidates after few iterations", SEARCH,
     CHOICE(halving, ANSWER_NAMES)},
    {0, "ensemble", "N", "keep the N best fits as one model, ensemble.h5", SEARCH,
     FIELD(ensemble, COUNT), .range = POSITIVE, .incidental = true},

    {"Held-out rows", "validation", "F", "the share of all rows for early stopping; 0 turns it off "
     "(default: 0.15; 0 for br, and below 20 rows)", TRAIN, FIELD(validation, NUMBER),
     .range = SHARE},
    {0, "test", "F|FILE", "a share of all rows, or a file, that training never sees", TRAIN | SOM,
     FIELD(test, NUMBER), .range = SHARE},

    {"Network", "hidden", "WIDTHS", "the hidden layers, such as 64,64, or none (default: one layer "
     "sized to the data)", VARY, FIELD(hidden, TEXT), .inherited = true},
    {0, "activation", "NAMES", "tanh, logistic, bipolar, relu or linear; one name, or one for each "
     "hidden layer (default: tanh)", VARY, FIELD(activation, TEXT), .inherited = true},
    {0, "output-activation", "NAME", "of the output layer (default: linear; logistic for two "
     "classes; softmax for more)", VARY, CHOICE(output_activation, ACTIVATION_NAMES),
     .inherited = true},
    {0, "slope", "S", "s in A tanh(s x), logistic and bipolar (default: 1)", VARY,
     FIELD(slope, NUMBER), .range = POSITIVE, .inherited = true},
    {0, "amplitude", "A", "A in A tanh(s x) (default: 1)", VARY, FIELD(amplitude, NUMBER),
     .range = POSITIVE, .inherited = true},
    {0, "loss", "NAME", "what training lowers (default: cross-entropy for classes, else squared)",
     VARY, CHOICE(loss, LOSS_NAMES), .inherited = true},
    {0, "start", "NAME", "how starting weights are drawn (default: he for relu, else xavier)",
     VARY, CHOICE(start, START_NAMES), .inherited = true},
    {0, "start-range", "R", "a uniform start is within -R to R (default: 0.5)", VARY,
     FIELD(start_range, NUMBER), .range = POSITIVE, .inherited = true},
    {0, "scale", "NAME", "of the inputs (default: zscore; for images common, or minmax with "
     "--pretrain)", VARY | SOM,
     CHOICE(scale, SCALE_NAMES),
     .inherited = true},
    {0, "scale-targets", "NAME", "of numeric targets (default: zscore; minmax for a bounded "
     "output)", VARY, CHOICE(scale_targets, SCALE_NAMES), .inherited = true},

    {"Map", "map", "WxH", "the nodes across and down, such as 50x30, or auto (default: about 5 "
     "sqrt(rows) nodes)", MAP, FIELD(map, TEXT), .inherited = true, .methods = MAPS},
    {0, "mode", "NAME", "all rows at once, or one at a time (default: batch)", MAP,
     CHOICE(mode, MODE_NAMES), .methods = MAPS},
    {0, "grid", "NAME", "how the nodes lie (default: rectangular)", MAP, CHOICE(grid, GRID_NAMES),
     .inherited = true, .methods = MAPS},
    {0, "topology", "NAME", "whether the edges join up (default: flat)", MAP,
     CHOICE(topology, TOPOLOGY_NAMES), .inherited = true, .methods = MAPS},
    {0, "neighborhood", "NAME", "how a row's pull falls off around its winner (default: gaussian)",
     MAP, CHOICE(neighborhood, NEIGHBORHOOD_NAMES), .methods = MAPS},
    {0, "radius", "R", "the first standard deviation, or reach of a bubble, in nodes (default: a "
     "quarter of the longer side; half for a bubble)", MAP, FIELD(radius, NUMBER),
     .range = POSITIVE, .methods = MAPS},
    {0, "final-radius", "R", "the last (default: 0.7; 1 for a bubble)", MAP,
     FIELD(final_radius, NUMBER), .range = POSITIVE, .methods = MAPS},
    {0, "final-rate", "R", "online, the last learning rate (default: 0.01)", MAP,
     FIELD(final_rate, NUMBER), .range = POSITIVE, .methods = ONLINE_MAP},
    {0, "shuffle", "ANSWER", "online, a new order of the rows for each epoch (default: yes)", MAP,
     CHOICE(shuffle, ANSWER_NAMES), .methods = ONLINE_MAP},
    {0, "map-start", "NAME", "the plane of two principal components, or random rows (default: pca)",
     MAP, CHOICE(map_start, MAP_START_NAMES), .methods = MAPS},

    {"Training", "method", "NAME", "how to train", VARY, CHOICE(method, METHOD_NAMES)},
    {0, "precision", "NAME", "of the arithmetic; only sgd, adam and exports have a choice "
     "(default: float64; for sgd and adam, tf32 on a GPU and float32 on a CPU; float32 for maps)",
     VARY | SOM | MARQ_FOR_EXPORT, CHOICE(precision, PRECISION_NAMES)},
    {0, "rate", "R", "the learning rate; for rprop, the first step (default: by method; 0.5 "
     "for an online map)", VARY | SOM,
     FIELD(rate, NUMBER), .range = POSITIVE,
     .methods = METHOD(MARQ_RPROP) | METHOD(MARQ_QUICKPROP) | MINIBATCH_METHODS | ONLINE_MAP},
    {0, "schedule", "NAME", "how the rate of sgd or adam falls, or a map's radius and rate "
     "(default: cosine; a map takes linear or, by default, exponential)", VARY | SOM,
     CHOICE(schedule, SCHEDULE_NAMES), .methods = MINIBATCH_METHODS | MAPS},
    {0, "conjugacy", "NAME", "the formula for the directions of cg", VARY,
     CHOICE(conjugacy, CONJUGACY_NAMES), .methods = METHOD(MARQ_CG)},
    {0, "solver", "NAME", "how a step of lm or br is solved", VARY, CHOICE(solver, SOLVER_NAMES),
     .methods = DAMPED_METHODS},
    {0, "damping", "X", "the first damping (default: sized to the data)", VARY,
     FIELD(damping, NUMBER), .range = POSITIVE, .methods = DAMPED_METHODS},
    {0, "damping-rule", "NAME", "how the damping changes", VARY,
     CHOICE(damping_rule, DAMPING_RULE_NAMES), .methods = DAMPED_METHODS},
    {0, "geodesic", "ANSWER", "geodesic acceleration: fewer, dearer iterations", VARY,
     CHOICE(geodesic, ANSWER_NAMES), .methods = DAMPED_METHODS},
    {0, "regularization", "X", "the strength of the weight decay; 0 turns it off (default: 0.5)",
     VARY, FIELD(regularization, NUMBER), .methods = METHOD(MARQ_LM) | GRADIENT_METHODS},
    {0, "inner-tolerance", "X", "the share of a step's gain that the iterative solver may leave",
     VARY, FIELD(inner_tolerance, NUMBER), .range = SHARE, .methods = DAMPED_METHODS},
    {0, "seed", "N", "fixes every random draw", TRAIN | SOM | MARQ_FOR_EXAMPLE,
     FIELD(seed, COUNT)},

    {"Minibatches", "batch", "N", "rows in a step, over all ranks (default: sized to the data)",
     VARY, FIELD(batch, COUNT), .range = POSITIVE, .methods = MINIBATCH_METHODS | PRETRAINING},
    {0, "momentum", "M", "for adam, that of the mean gradient (default: 0.9)", VARY,
     FIELD(momentum, NUMBER), .range = SHARE, .methods = MINIBATCH_METHODS},
    {0, "weight-decay", "X", "each step shrinks the weights by about this times the rate", VARY,
     FIELD(weight_decay, NUMBER), .methods = MINIBATCH_METHODS},
    {0, "dropout", "F", "the share of hidden values that each step leaves out", VARY,
     FIELD(dropout, NUMBER), .range = SHARE, .methods = MINIBATCH_METHODS},
    {0, "input-dropout", "F", "the same for the inputs", VARY, FIELD(input_dropout, NUMBER),
     .range = SHARE, .methods = MINIBATCH_METHODS},

    {"Pretraining", "pretrain", "STAGES", "epochs of either stage or both, as cd:20,autoencoder:20; "
     "with --target none, nothing follows them", VARY, FIELD(pretrain, TEXT)},
    {0, "cd-steps", "K", "the k of CD-k (default: 1)", VARY, FIELD(cd_steps, COUNT),
     .range = POSITIVE, .methods = CD_STAGE},
    {0, "cd-rate", "R", "the learning rate of cd (default: sized to each layer)", VARY,
     FIELD(cd_rate, NUMBER), .range = POSITIVE, .methods = CD_STAGE},
    {0, "autoencoder-rate", "R", "that of autoencoder (default: sized to the layers)", VARY,
     FIELD(autoencoder_rate, NUMBER), .range = POSITIVE, .methods = AUTOENCODER_STAGE},

    {"Outputs", "layer", "N", "give the values of this hidden layer, from 1", MARQ_FOR_PREDICT,
     FIELD(layer, COUNT), .range = POSITIVE},
    {0, "jacobian", NULL, "also give the derivatives of the outputs by the numeric inputs",
     MARQ_FOR_PREDICT, CHOICE(jacobian, ANSWER_NAMES)},

    {"Stopping", "iterations", "N", "the most iterations (default: by method; 1000 for lm; for a "
     "map, 20 epochs, or 10 online)", VARY | SOM, FIELD(iterations, COUNT)},
    {0, "time-limit", "SECONDS", "the most time for the iterations", MARQ_FOR_TRAIN | SOM,
     FIELD(time_limit, NUMBER), .range = POSITIVE},
    {0, "goal", "X", "stop when the training error is this low", VARY, FIELD(goal, NUMBER)},
    {0, "measure", "NAME", "the mean error that the goal and the trace refer to (default: "
     "misclassified for classes, else squared)", VARY, CHOICE(measure, MEASURE_NAMES)},
    {0, "min-gradient", "X", "stop when the mean gradient is this small", VARY,
     FIELD(min_gradient, NUMBER), .methods = DAMPED_METHODS | GRADIENT_METHODS},
    {0, "max-damping", "X", "stop when the damping passes this", VARY, FIELD(max_damping, NUMBER),
     .range = POSITIVE, .methods = DAMPED_METHODS},
    {0, "patience", "N", "stop after this many iterations without a better validation loss "
     "(default: by method; 50 for lm)", VARY, FIELD(patience, COUNT), .range = POSITIVE},

    {"Checkpoints", "checkpoint-every", "SECONDS", "how often the run is saved at -o", TRAIN | SOM,
     FIELD(checkpoint_every, SECONDS), .incidental = true},
    {0, "resume", NULL, "go on with the run at -o, if there is one", TRAIN | SOM,
     CHOICE(resume, ANSWER_NAMES), .incidental = true},
    {0, "overwrite", NULL, "discard an unfinished run at -o, or with --resume, another run", MARQ_FOR_TRAIN | SOM,
     CHOICE(overwrite, ANSWER_NAMES), .incidental = true},
    {0, "wall-time", "SECONDS", "after this long, save and stop as on a signal; also as "
     "[DAYS-]HH:MM:SS", TRAIN | SOM, FIELD(wall_time, SECONDS), .range = POSITIVE,
     .incidental = true},

    {"Hardware", "device", "NAME", "where to compute", COMPUTE | MARQ_FOR_EXPORT,
     CHOICE(device, DEVICE_NAMES), .incidental = true},
    {0, "threads", "N", "for each rank (default: the cores it may use)", READ,
     FIELD(threads, COUNT), .range = POSITIVE, .incidental = true},
    {0, "memory", "SIZE", "memory for each rank, such as 512M or 8G; larger data is streamed "
     "(default: what is free)", CHOOSE, FIELD(memory, BYTES), .range = POSITIVE,
     .incidental = true},
    {0, "scratch", "DIR", "a folder on a disk, for rows that do not fit in memory (default: "
     "$TMPDIR, or else /var/tmp)", READ, FIELD(scratch, TEXT), .incidental = true},
    {0, "reduce", "NAME", "how ranks on GPUs add up their sums", TRAIN | SOM,
     CHOICE(reduce, REDUCE_NAMES), .incidental = true},
    {0, "ranks-per-fit", "N", "ranks that share the rows of each fit", SEARCH,
     FIELD(ranks_per_fit, COUNT), .range = POSITIVE, .incidental = true},

    {"Reading", "delimiter", "CHAR", "one character, tab or space (default: guessed)", READ,
     FIELD(delimiter, TEXT)},
    {0, "decimal", "CHAR", "the decimal mark, . or , (default: guessed)", READ,
     FIELD(decimal, TEXT)},
    {0, "header", NULL, "the first row names the columns (default: guessed)", READ,
     CHOICE(header, ANSWER_NAMES)},
    {0, "encoding", "NAME", "of the text, as iconv names it (default: UTF-8)", READ,
     FIELD(encoding, TEXT)},
    {0, "missing", "CODES", "further codes for a missing cell, such as -999,none", READ,
     FIELD(missing, LIST)},
    {0, "inputs-path", "PATH", "within an HDF5 file (default: /inputs)", READ,
     FIELD(inputs_path, TEXT)},
    {0, "targets-path", "PATH", "within an HDF5 file (default: /targets)", READ,
     FIELD(targets_path, TEXT)},

    {"Code", "name", "WORD", "what the functions' names start with (default: the name of the -o "
     "file, or model)", MARQ_FOR_EXPORT, FIELD(name, TEXT)},

    {"Example", "rows", "N", "how many rows", MARQ_FOR_EXAMPLE, FIELD(example_rows, COUNT),
     .range = POSITIVE},
    {0, "noise", "X", "the noise's standard deviation (default: 1; 0.03 for spirals)",
     MARQ_FOR_EXAMPLE, FIELD(example_noise, NUMBER)},
    {0}};
// clang-format on

const Option *option_find(const char *name) {
    for (const Option *option = OPTIONS; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

marq_settings marq_defaults(void) {
    Rules rules = rules_default(MARQ_LM);
    return (marq_settings){.header = MARQ_AUTO,
                           .task = MARQ_AUTO,
                           .validation = MARQ_AUTO,
                           .output_activation = MARQ_AUTO,
                           .loss = MARQ_AUTO,
                           .start = MARQ_AUTO,
                           .scale = MARQ_AUTO,
                           .scale_targets = MARQ_AUTO,
                           .damping_rule = rules.damping_rule,
                           .damping = rules.first_damping,
                           .precision = MARQ_AUTO,
                           .regularization = MARQ_AUTO,
                           .schedule = MARQ_AUTO,
                           .momentum = MARQ_AUTO,
                           .inner_tolerance = rules.inner_tolerance,
                           .iterations = MARQ_AUTO,
                           .patience = MARQ_AUTO,
                           .measure = MARQ_AUTO,
                           .goal = rules.goal,
                           .min_gradient = rules.min_gradient,
                           .max_damping = rules.max_damping,
                           .mode = MARQ_AUTO,
                           .grid = MARQ_AUTO,
                           .topology = MARQ_AUTO,
                           .neighborhood = MARQ_AUTO,
                           .map_start = MARQ_AUTO,
                           .shuffle = MARQ_AUTO,
                           .checkpoint_every = 60,
                           .folds = 5,
                           .restarts = 1,
                           .ranks_per_fit = 1,
                           .split = MARQ_AUTO,
                           .example_rows = 2000,
                           .example_noise = -1};
}
