#include "core/names.h"

#include <string.h>

const char *const ACTIVATION_NAMES[] = {"tanh",   "logistic", "bipolar", "relu",
                                        "linear", "softmax",  NULL};
const char *const LOSS_NAMES[] = {"squared", "cross-entropy", NULL};
const char *const START_NAMES[] = {"xavier", "he", "nguyen-widrow", "uniform", NULL};
const char *const METHOD_NAMES[] = {"lm",        "br",  "cg",   "scg", "rprop",
                                    "quickprop", "sgd", "adam", NULL};
const char *const PRECISION_NAMES[] = {"float64", "float32", "tf32", "bfloat16", NULL};
const char *const SCHEDULE_NAMES[] = {"constant", "cosine", "linear", "exponential", NULL};
const char *const SOLVER_NAMES[] = {"auto", "normal", "dual", "iterative", NULL};
const char *const DAMPING_RULE_NAMES[] = {"nielsen", "classic", NULL};
const char *const DEVICE_NAMES[] = {"auto", "cpu", "gpu", NULL};
const char *const REDUCE_NAMES[] = {"auto", "nccl", "mpi", NULL};
const char *const MEASURE_NAMES[] = {"squared", "relative", "misclassified", NULL};
const char *const STOP_NAMES[] = {"running",  "iterations", "time",       "goal",
                                  "gradient", "damping",    "validation", "cancelled",
                                  "diverged", "converged",  "evidence",   NULL};
const char *const MODE_NAMES[] = {"batch", "online", NULL};
const char *const GRID_NAMES[] = {"rectangular", "hexagonal", NULL};
const char *const TOPOLOGY_NAMES[] = {"flat", "toroidal", NULL};

int name_index(const char *const *names, const char *word) {
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], word) == 0)
            return i;
    return -1;
}
