/* The timed loops of predict.py, which loads this. Each makes one pass over the rows. */
#include <stddef.h>

#include "marq.h"

typedef struct {
    marq_context *context;
    marq_model *model;
    marq_predictor *predictor;
    const marq_signature *signature;
} Subject;

static Subject subject;

MARQ_API void driver_close(void) {
    marq_predictor_close(subject.predictor);
    marq_free(subject.model);
    marq_close(subject.context);
    subject = (Subject){0};
}

MARQ_API int driver_open(const char *path) {
    driver_close();
    if (marq_open(&subject.context, true) || marq_load(subject.context, path, &subject.model) ||
        marq_predictor_open(subject.model, 0, &subject.predictor))
        return 1;
    subject.signature = marq_predictor_signature(subject.predictor);
    return 0;
}

/* Always 0, but the processor cannot know that before `output` is there. */
static size_t after(double output) {
    size_t zero = output > 1e30;
    __asm__ volatile("" : "+r"(zero));
    return zero;
}

/* If `chained`, each row waits for the one before, as the steps of a simulation do. */
MARQ_API int driver_row(const double *inputs, int rows, double *outputs, int chained) {
    int failed = 0, in = subject.signature->input_count, out = subject.signature->output_count;
    for (int n = 0; n < rows; n++, inputs += in, outputs += out) {
        failed |= (int)marq_predict_row(subject.predictor, inputs, outputs);
        if (chained)
            inputs += after(*outputs);
    }
    return failed;
}

/* `run` is fann_run, for numbers of `size` bytes. */
MARQ_API int driver_fann(void *(*run)(void *, const void *), void *network, int size,
                         const char *inputs, int rows, double *outputs, int chained) {
    int in = subject.signature->input_count, out = subject.signature->output_count;
    for (int n = 0; n < rows; n++, inputs += in * size, outputs += out) {
        const void *own = run(network, inputs);
        for (int k = 0; k < out; k++)
            outputs[k] = size == sizeof(float) ? ((const float *)own)[k] : ((const double *)own)[k];
        if (chained)
            inputs += after(*outputs);
    }
    return 0;
}

MARQ_API int driver_bulk(const double *inputs, int rows, double *outputs, int threads) {
    marq_settings settings = marq_defaults();
    settings.threads = threads;
    settings.device = MARQ_DEVICE_CPU;
    marq_data data = {
        .rows = rows, .input_count = subject.signature->input_count, .inputs = inputs};
    return marq_predict(subject.context, subject.model, &data, &settings, outputs);
}
