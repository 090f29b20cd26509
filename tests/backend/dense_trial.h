/* A seeded run of a program, made on each back end and by the reference. */
#ifndef MARQ_TESTS_BACKEND_DENSE_TRIAL_H
#define MARQ_TESTS_BACKEND_DENSE_TRIAL_H

#include "kernels/backend.h"
#include "problem.h"
#include "train/programs.h"

typedef enum { BACKPROPAGATION, CONTRAST, AUTOENCODER } Recipe;

/* Pretraining takes all of the problem's layers. */
typedef struct {
    Problem problem;
    Recipe recipe;
    marq_precision precision;
    marq_measure measure;
    Optimiser optimiser;
    Dropout dropout;
    Activation visible;
    int gibbs_steps;
    int64_t batch;
    int64_t rows_before, rows_after; /* that other ranks hold */
    int64_t window_rows;             /* unless 0, few rows are shuffled as many are */
    int validation_slots;
    bool reduces; /* as if a second rank had the same gradient */
    bool resumes; /* from an optimiser's state, and a later step */
    int64_t steps;
} Trial;

/* Each back end must agree with the reference, and repeat itself to the bit. */
void trial_check(Backend *const *backends, Trial *trial);

#endif
