/* A job's work on minibatches is a list of lessons, each one program run for some epochs: its
 * pretraining, and then sgd or adam. Nothing here is collective. */
#ifndef MARQ_TRAIN_LESSONS_H
#define MARQ_TRAIN_LESSONS_H

#include "train/train.h"

typedef enum { LESSON_CONTRAST, LESSON_AUTOENCODER, LESSON_TARGETS } LessonKind;

typedef struct {
    LessonKind kind;
    int layers; /* that it uses, from the first. A machine trains only the last of them */
    int64_t epochs;
    Activation visible; /* of what pretraining rebuilds */
} Lesson;

enum { MOST_LESSONS = MAX_LAYERS + 1 };

static inline bool is_bounded(Activation f) {
    return f.kind != MARQ_RELU && f.kind != MARQ_LINEAR;
}

/* Returns how many there are, in order. Each has linear visible units. */
int lessons_list(const Job *job, Lesson lessons[MOST_LESSONS]);

/* The lesson's program on the network and rows of `fit`, with no reducer. Its ROUTINE_VALIDATE goes
 * through the validation rows if the lesson has any, and otherwise deals as training does. */
marq_status lesson_program(const Lesson *lesson, const Minibatch *options, const Fit *fit,
                           bool validated, Program *program, Arena *arena, Error *error);

/* The cost model's estimate of one training step. */
double step_seconds(const Program *program, const Rates *rates, int ranks);

/* Defaults that converge untuned. `rows` are all the training rows. */
int64_t default_batch(int64_t rows);
int64_t default_epochs(int64_t rows, int64_t batch);
double default_rate(const Fit *fit, const Minibatch *options, double pull);
/* The `pull` of the fit's training rows, here in host memory: how many plain rows the heaviest is
 * worth in a step. `scratch` is room for a row's inputs. */
double greatest_pull(const Fit *fit, const Rows *rows, double *scratch);

#endif
