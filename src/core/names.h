/* The words for the public enumerations, as options, results and model files spell them. */
#ifndef MARQ_CORE_NAMES_H
#define MARQ_CORE_NAMES_H

/* Each list is in the order of its enumeration and ends with NULL. */
extern const char *const ACTIVATION_NAMES[];
extern const char *const LOSS_NAMES[];
extern const char *const START_NAMES[];
extern const char *const METHOD_NAMES[];
extern const char *const PRECISION_NAMES[];
extern const char *const SCHEDULE_NAMES[];
extern const char *const SOLVER_NAMES[];
extern const char *const DAMPING_RULE_NAMES[];
extern const char *const DEVICE_NAMES[];
extern const char *const REDUCE_NAMES[];
extern const char *const MEASURE_NAMES[];
extern const char *const STOP_NAMES[];
extern const char *const MODE_NAMES[];
extern const char *const GRID_NAMES[];
extern const char *const TOPOLOGY_NAMES[];

/* The word's place in the list, or -1. */
int name_index(const char *const *names, const char *word);

#endif
