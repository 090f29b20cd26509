/* marq: a trainer of classical neural networks. This is the library's one public header.
 *
 * A function that fails returns a status and leaves the reason in marq_message. In a job of several
 * ranks, every rank must call a function marked collective, and all get the same status. */
#ifndef MARQ_H
#define MARQ_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MARQ_API __attribute__((visibility("default")))

/* The values are also the command's exit statuses. */
typedef enum { MARQ_OK = 0, MARQ_FAILED = 1, MARQ_BAD_INPUT = 2 } marq_status;

typedef enum {
    MARQ_TANH,     /* A tanh(s x) */
    MARQ_LOGISTIC, /* 1 / (1 + exp(-s x)) */
    MARQ_BIPOLAR,  /* 2 / (1 + exp(-s x)) - 1 */
    MARQ_RELU,
    MARQ_LINEAR,
    MARQ_SOFTMAX /* the output layer only */
} marq_activation;

typedef enum { MARQ_SQUARED_ERROR, MARQ_CROSS_ENTROPY } marq_loss;

typedef enum { MARQ_XAVIER, MARQ_HE, MARQ_NGUYEN_WIDROW, MARQ_UNIFORM } marq_start;

typedef enum {
    MARQ_LM,  /* Levenberg-Marquardt */
    MARQ_BR,  /* the same, with Bayesian regularisation */
    MARQ_CG,  /* conjugate gradients, with a line search */
    MARQ_SCG, /* scaled conjugate gradients */
    MARQ_RPROP,
    MARQ_QUICKPROP,
    MARQ_SGD, /* backpropagation on minibatches, with momentum */
    MARQ_ADAM
} marq_method;

typedef enum { MARQ_FLOAT64, MARQ_FLOAT32, MARQ_TF32, MARQ_BFLOAT16 } marq_precision;

/* How a minibatch method's rate falls over the run: not at all, to 0, to 0, or to a hundredth. */
typedef enum {
    MARQ_CONSTANT_RATE,
    MARQ_COSINE_RATE,
    MARQ_LINEAR_RATE,
    MARQ_EXPONENTIAL_RATE
} marq_schedule;

/* How much of its last direction MARQ_CG carries into the next. */
typedef enum { MARQ_POLAK_RIBIERE, MARQ_FLETCHER_REEVES } marq_conjugacy;

typedef enum {
    MARQ_SOLVER_AUTO,
    MARQ_SOLVER_NORMAL,
    MARQ_SOLVER_DUAL,
    MARQ_SOLVER_ITERATIVE
} marq_solver;

typedef enum { MARQ_NIELSEN, MARQ_CLASSIC } marq_damping_rule;

typedef enum { MARQ_DEVICE_AUTO, MARQ_DEVICE_CPU, MARQ_DEVICE_GPU } marq_device;

/* How ranks on GPUs add up their sums. AUTO is NCCL unless two ranks share a GPU. */
typedef enum { MARQ_REDUCE_AUTO, MARQ_REDUCE_NCCL, MARQ_REDUCE_MPI } marq_reduce;

/* The error that training reports each iteration, and that a goal refers to. */
typedef enum {
    MARQ_MEAN_SQUARED,  /* in the targets' own units */
    MARQ_MEAN_RELATIVE, /* |target - output| / |target|, over the targets that are not 0 */
    MARQ_MISCLASSIFIED  /* the share of rows given the wrong class */
} marq_measure;

/* Why training ended. With each of these there is a model, which has the best weights so far. */
typedef enum {
    MARQ_RUNNING,
    MARQ_STOP_ITERATIONS,
    MARQ_STOP_TIME,
    MARQ_STOP_GOAL,
    MARQ_STOP_GRADIENT,
    MARQ_STOP_DAMPING,
    MARQ_STOP_VALIDATION,
    MARQ_STOP_CANCELLED,
    MARQ_STOP_DIVERGED,  /* the steps were too long; a note says what to lower */
    MARQ_STOP_CONVERGED, /* cg or scg finds no lower loss, even straight downhill */
    MARQ_STOP_EVIDENCE   /* br: the Bayesian evidence has stopped rising */
} marq_stop;

/* One iteration of training. Iteration 0 is the start. Validation figures are NaN without
 * validation rows. */
typedef struct {
    int64_t iteration;
    int64_t trials;           /* steps tried so far */
    int64_t inner_iterations; /* of the iterative solver, so far */
    double seconds;           /* since training began, when the host learned of this iteration */
    double loss;              /* mean squared error of the scaled targets, or mean cross-entropy */
    double error;             /* by the run's marq_measure */
    double validation_loss;
    double validation_error;
    double gradient; /* norm of the mean gradient: for lm and br, where this iteration started */
    double damping;  /* NaN for a method that has none */
    double decay;
    double gamma; /* br's effective number of weights, likewise; 0 for other methods */
} marq_iteration;

/* One epoch of a stage of pretraining. Epoch 0 is the start, and has no error. */
typedef struct {
    const char *stage; /* "cd" or "autoencoder" */
    int layer;         /* that "cd" trains, from 1; or 0 */
    int64_t epoch, epochs;
    double seconds; /* since training began */
    double error;   /* the mean square of what the reconstructions missed */
    double rate;
} marq_pretraining;

typedef enum { MARQ_REGRESS, MARQ_CLASSIFY } marq_task;

/* MARQ_COMMON centres each column, and divides all by the root of their mean variance. */
typedef enum { MARQ_ZSCORE, MARQ_MINMAX, MARQ_UNSCALED, MARQ_COMMON } marq_scale;

/* How a search deals rows into folds. */
typedef enum { MARQ_SHUFFLED, MARQ_STRATIFIED, MARQ_CONTIGUOUS, MARQ_FORWARD } marq_split;

/* Of a Kohonen map. */
typedef enum { MARQ_BATCH, MARQ_ONLINE } marq_mode;
typedef enum { MARQ_RECTANGULAR, MARQ_HEXAGONAL } marq_grid;
typedef enum { MARQ_FLAT, MARQ_TOROIDAL } marq_topology;
typedef enum { MARQ_GAUSSIAN, MARQ_BUBBLE } marq_neighborhood;
typedef enum { MARQ_COMPONENTS, MARQ_RANDOM_ROWS } marq_map_start;

/* In a setting that takes an enumeration's value: let marq choose. */
enum { MARQ_AUTO = -1 };

typedef struct marq_context marq_context;
typedef struct marq_model marq_model;
typedef struct marq_predictor marq_predictor;
typedef struct marq_trace marq_trace;

/* A file, or else the caller's arrays, in which each rank passes its own rows. */
typedef struct {
    const char *path;   /* of any format that marq reads; "-" is standard input */
    const char *labels; /* a second file that holds the targets, or NULL */

    int64_t rows;
    int input_count, target_count;
    const double *inputs;  /* rows x input_count, row-major; NaN is a missing cell */
    const double *targets; /* rows x target_count */
    const double *weights; /* one for each row, or NULL */
} marq_data;

/* Start from marq_defaults(). Most fields are the command's options of the same name, and
 * marq_option_at describes those. Text is not copied; NULL means the default. */
typedef struct {
    const char *delimiter, *decimal, *encoding, *missing, *inputs_path, *targets_path;
    int header; /* 0, 1 or MARQ_AUTO */

    const char *target, *ignore, *weights, *categories; /* columns: "price,area" or "1,9:12" */
    int task;                                           /* a marq_task */
    double validation, test;                            /* shares of all rows */
    const marq_data *test_data;                         /* instead of a share */

    const char *hidden;     /* "64,64", or "none" */
    const char *activation; /* "tanh", or one for each hidden layer: "relu,tanh" */
    int output_activation;  /* a marq_activation */
    double slope, amplitude;
    int loss;  /* a marq_loss */
    int start; /* a marq_start */
    double start_range;
    int scale, scale_targets; /* each a marq_scale */
    const marq_model *init;   /* gives the network, its weights, the coding and the scaling */

    int method, precision; /* a marq_method, and a marq_precision or MARQ_AUTO */
    int solver;            /* a marq_solver */
    int damping_rule;      /* a marq_damping_rule */
    int geodesic;          /* 0 or 1 */
    double damping, regularization, inner_tolerance;
    int64_t seed;

    int64_t iterations, patience; /* MARQ_AUTO: by the method, as for `regularization` */
    int measure;                  /* a marq_measure */
    double time_limit, goal, min_gradient, max_damping;

    int device; /* a marq_device */
    int reduce; /* a marq_reduce */
    int64_t threads;
    double memory; /* bytes */

    /* For marq_search, whose `hidden` may hold ranges: "2:25" or "4:16:4,8". */
    const struct marq_variation *variations; /* from marq_vary */
    int64_t folds, restarts, samples, ensemble, ranks_per_fit;
    int split; /* a marq_split */
    int halving, resume;
    const char *group, *group_pattern;

    int64_t example_rows;
    double example_noise;

    /* Called on every rank after each iteration. True from any rank stops the training, which
     * still gives the best model so far. */
    bool (*progress)(void *user, const marq_iteration *iteration);
    /* A search calls this instead: often, on every rank, from any thread but never two at once. The
     * counts of fits hold on rank 0. True from any rank stops the search. */
    bool (*search_progress)(void *user, int64_t done, int64_t planned);
    void *user;

    double rate;   /* 0: by the method */
    int conjugacy; /* a marq_conjugacy */
    /* Called on every rank within an iteration that may be long. True stops as `progress` does. */
    bool (*interrupted)(void *user);

    int64_t batch;   /* 0: sized to the data */
    int schedule;    /* a marq_schedule */
    double momentum; /* or MARQ_AUTO */
    double weight_decay, dropout, input_dropout;
    const char *pretrain; /* "cd:20,autoencoder:20"; with it, `target` may be "none" */
    int64_t cd_steps;
    double cd_rate, autoencoder_rate; /* 0: sized to the layers */
    /* As `progress`, after each epoch of pretraining. */
    bool (*pretraining_progress)(void *user, const marq_pretraining *epoch);
    int64_t layer; /* predictions are the values of this hidden layer, from 1; or 0 */

    const char *lags, *input_lags; /* "3", or "1:3,24" */
    int closed_loop;               /* 0 or 1 */
    const char *keep;              /* columns */

    const char *map; /* "50x30", or "auto"; in a search, it makes the candidates maps */
    int mode, grid, topology, neighborhood, map_start; /* each its enumeration's, or MARQ_AUTO */
    int shuffle;                                       /* 0, 1 or MARQ_AUTO */
    double radius, final_radius, final_rate;           /* 0: the default */

    const char *scratch; /* a folder */
    const char *name;    /* what the identifiers of exported code start with */
    int jacobian; /* 0 or 1: a row of predictions starts with its derivatives; see marq_predict */

    /* For marq_train and marq_som: a file, or NULL. It holds a checkpoint while the run is
     * unfinished, and then the model. `resume` goes on from it. A search uses its folder. */
    const char *checkpoint;
    double checkpoint_every; /* seconds */
    int overwrite;           /* 0 or 1 */
    double wall_time;        /* seconds from the call until it stops as if `interrupted`; or 0 */
    /* A resumed run first calls this, on every rank, with each iteration of the runs before. */
    void (*recall)(void *user, const marq_iteration *iteration);
} marq_settings;

/* How well a model fits some rows, weighted by the row weights. What does not apply is NaN. */
typedef struct {
    int64_t rows;
    double loss;           /* as in marq_iteration */
    double rmse;           /* over all outputs together, in the targets' own units */
    double r2;             /* the mean of each output's */
    double relative_error; /* MARQ_MEAN_RELATIVE */
    double accuracy;
    /* A map's: the mean scaled distance to the winning node, which is also its loss, and the share
     * of rows whose two nearest nodes do not touch. */
    double quantization_error, topographic_error;
} marq_scores;

typedef struct {
    marq_stop stop;
    int64_t iterations;
    marq_scores train, validation, test;
    int64_t pretraining_epochs;
    const char *too_high; /* after MARQ_STOP_DIVERGED, the option to lower, such as "rate" */
    /* After MARQ_STOP_CANCELLED: a checkpoint is on the disk. With marq_settings.checkpoint, a
     * cancelled run scores no rows. */
    bool resumable;
} marq_result;

MARQ_API const char *marq_version(void);

/* Collective. Joins the MPI job if a launcher started this process or MPI is already initialised,
 * unless `alone`. Close the context after a failure too. Use a context in one thread at a time. */
MARQ_API marq_status marq_open(marq_context **context, bool alone);
/* The same for the ranks of the caller's own communicator, given as MPI_Comm_c2f(communicator) so
 * that this header needs no mpi.h. marq works on a duplicate. Close it before MPI_Finalize. */
MARQ_API marq_status marq_open_on(marq_context **context, int communicator);
MARQ_API void marq_close(marq_context *context);

MARQ_API int marq_rank(const marq_context *context);
MARQ_API int marq_ranks(const marq_context *context);
MARQ_API const char *marq_message(const marq_context *context);
/* Whether this rank should show a failure's message: rank 0, or one of the ranks whose failure
 * the others could not be told of. In that case marq_close aborts the job. */
MARQ_API bool marq_should_report(const marq_context *context);
/* The full result of the last call that stands for a command, such as marq_train or marq_export, as
 * a JSON object. It is on rank 0, and valid until the next such call. */
MARQ_API const char *marq_json(const marq_context *context);
/* `note` is called on rank 0 with what a user should know, such as a column that was left out. */
MARQ_API void marq_on_note(marq_context *context, void (*note)(void *user, const char *text),
                           void *user);

/* `show` is called on rank 0 before training, with the JSON object that the result will have as
 * "layout": each rank's host, device, rows and planned memory. */
MARQ_API void marq_on_layout(marq_context *context, void (*show)(void *user, const char *json),
                             void *user);
/* Any thread may call this, while another uses the context. While a run, a search or a pass over a
 * file waits for other ranks it is a number that no other wait has, and else 0. One that lasts
 * shows a stalled job. */
MARQ_API int64_t marq_waiting(const marq_context *context);

MARQ_API marq_settings marq_defaults(void);
/* Sets the option `name` from text, as the command does. The context keeps a copy of the text.
 * An option that takes no value, such as "resume", is set by NULL or "yes". Those marked MARQ_ADDS,
 * such as "target", add to their lists. */
MARQ_API marq_status marq_set(marq_context *context, marq_settings *settings, const char *name,
                              const char *text);

/* Adds a value for a search to try, in place of the setting's own. It is for MARQ_VARIES options.
 */
MARQ_API marq_status marq_vary(marq_context *context, marq_settings *settings, const char *name,
                               const char *text);

/* What an option is for. */
enum {
    MARQ_FOR_TRAIN = 1,
    MARQ_FOR_PREDICT = 2,
    MARQ_FOR_EVALUATE = 4,
    MARQ_FOR_INSPECT = 8,
    MARQ_FOR_EXAMPLE = 16,
    MARQ_FOR_SEARCH = 32,
    MARQ_VARIES = 64, /* a search may try several values */
    MARQ_ADDS = 128,  /* marq_set adds to a list */
    MARQ_FOR_SOM = 256,
    MARQ_FOR_EXPORT = 512,
    MARQ_FOR_CONVERT = 1024,
    MARQ_FOR_REPORT = 2048
};

typedef struct {
    const char *group, *name, *value, *help;
    unsigned uses;
    char choices[96];       /* "auto, cpu, gpu", or empty */
    char default_value[32]; /* empty where it depends on the data, or there is none */
} marq_option;

/* Describes the options of marq_set, from index 0 until it returns false. */
MARQ_API bool marq_option_at(int index, marq_option *option);

/* All that follows is collective unless it says otherwise. NULL settings are the defaults. A call
 * refuses to write over its own data, or over the file that its model came from; marq_save and
 * `checkpoint` may replace that one. */

/* Every rank gets the model, which the caller frees. `result` may be NULL. */
MARQ_API marq_status marq_train(marq_context *context, const marq_data *data,
                                const marq_settings *settings, marq_model **model,
                                marq_result *result);
/* The same for a Kohonen map, which has a target only if the settings or the data's labels ask for
 * one. It predicts its winner's label, if there are labels; that node's x, y and number; and the
 * distance to it. */
MARQ_API marq_status marq_som(marq_context *context, const marq_data *data,
                              const marq_settings *settings, marq_model **model,
                              marq_result *result);
/* Cross-validates every candidate, and leaves the ranking in marq_json. With a `folder`, it records
 * each fit there, and then results.csv and best.h5. `finished`, which may be NULL, is false if
 * search_progress stopped it. */
MARQ_API marq_status marq_search(marq_context *context, const marq_data *data,
                                 const marq_settings *settings, const char *folder, bool *finished);
/* `scores` may be NULL, as marq_json has them too. */
MARQ_API marq_status marq_evaluate(marq_context *context, const marq_model *model,
                                   const marq_data *data, const marq_settings *settings,
                                   marq_scores *scores);
/* Not collective. Fills `predictions`, rows x marq_prediction_width, from the caller's arrays. A
 * row holds the targets, or each class's probability and then the index of the predicted class.
 * For an ensemble these are means, and the row starts with the standard deviation over the members
 * of each target or probability. With lags, the rows that lack a past get NaN. With the
 * setting `jacobian`, each row is longer: it starts with marq_jacobian_row's derivatives, less
 * those by categories. */
MARQ_API marq_status marq_predict(marq_context *context, const marq_model *model,
                                  const marq_data *data, const marq_settings *settings,
                                  double *predictions);
/* Rank 0 writes the same columns as CSV, or as HDF5 if `path` ends in .h5. "-" is standard output.
 * The ranks share a file's rows; arrays and pipes are rank 0's. */
MARQ_API marq_status marq_predict_file(marq_context *context, const marq_model *model,
                                       const marq_data *data, const marq_settings *settings,
                                       const char *path);

/* Rank 0 writes the file, whole or not at all. */
MARQ_API marq_status marq_save(marq_context *context, const marq_model *model, const char *path);
/* A search's folder stands for its best.h5. */
MARQ_API marq_status marq_load(marq_context *context, const char *path, marq_model **model);
/* Rank 0 writes the model in another format: for a network or an ensemble "c", "h", "fortran" or
 * "onnx"; for a map "wts", "umx", or "bm", which lists the winners of `data`. A NULL format goes by
 * the ending of `path`; NULL data is the training file. */
MARQ_API marq_status marq_export(marq_context *context, const marq_model *model, const char *format,
                                 const marq_data *data, const marq_settings *settings,
                                 const char *path);
/* Rank 0 writes a page of the model's figures, as one HTML file. NULL data is the training file, if
 * it is still there and unchanged. A model that was loaded from a search's folder gets the search's
 * figures too. */
MARQ_API marq_status marq_report(marq_context *context, const marq_model *model,
                                 const marq_data *data, const marq_settings *settings,
                                 const char *path);
/* Fails if `path` cannot be written, or is one of the `count` files in `others`, where NULL is
 * skipped. It lets a long job fail before it starts. */
MARQ_API marq_status marq_check_output(marq_context *context, const char *path,
                                       const char *const *others, int count);

/* A CSV file that grows by a row with each iteration, and replaces `path` at the first. `path` is
 * not copied. */
MARQ_API marq_status marq_trace_open(marq_context *context, const char *path, marq_trace **trace);
/* Not collective: for the progress callback. A failure to write is kept for marq_trace_close. */
MARQ_API void marq_trace_add(marq_trace *trace, const marq_iteration *iteration);
/* Not collective either, so that it is safe after any failure. Only rank 0 writes, and can fail. */
MARQ_API marq_status marq_trace_close(marq_context *context, marq_trace *trace);

/* Describes a data file, or a model as marq_load finds it, in marq_json. */
MARQ_API marq_status marq_inspect(marq_context *context, const char *path,
                                  const marq_settings *settings);
/* Rank 0 copies the columns of a file that marq_train would use into an HDF5 dataset, in bounded
 * memory. The setting `target` may be "none". */
MARQ_API marq_status marq_convert(marq_context *context, const marq_data *data,
                                  const marq_settings *settings, const char *path);
/* Writes the seeded example "friedman", "spirals" or "blobs": HDF5 if `path` ends in .h5. */
MARQ_API marq_status marq_example(marq_context *context, const char *name,
                                  const marq_settings *settings, const char *path);

/* These are not collective. */
MARQ_API void marq_free(marq_model *model);
MARQ_API int marq_prediction_width(const marq_model *model);
/* How many neurons hidden layer `layer` has, from 1, or 0 if there is none such. It is the width of
 * a prediction with that marq_settings.layer. */
MARQ_API int marq_layer_width(const marq_model *model, int64_t layer);
/* How many networks an ensemble holds; 0 for a plain network. */
MARQ_API int marq_ensemble_size(const marq_model *model);
/* NULL past the last class, and for a regression. */
MARQ_API const char *marq_class_name(const marq_model *model, int index);

/* A predictor runs a model on the calling thread, and needs no context. Once it is open, it never
 * allocates, locks or waits. Give each thread its own: they may share a model, which must outlive
 * them. `layer` is as in the settings. Close the predictor after a failure too. */
MARQ_API marq_status marq_predictor_open(const marq_model *model, int64_t layer,
                                         marq_predictor **predictor);
MARQ_API void marq_predictor_close(marq_predictor *predictor);
/* Why its last failure happened. A failure leaves it usable, and the results undefined. */
MARQ_API const char *marq_predictor_message(const marq_predictor *predictor);

/* One number of a predictor's inputs or outputs. NaN is a missing input. */
typedef struct {
    const char *name;
    int lag; /* of an input or past target of a time series: how many rows back */
    /* Unless the count is 0, the number is an index into these, even if they are numerals. */
    int category_count;
    const char *const *categories;
} marq_column;

typedef struct {
    int input_count, output_count;
    const marq_column *inputs, *outputs; /* the outputs are those of marq_predict */
    /* The outputs that have derivatives: the targets, the classes' probabilities or the features,
     * and none of a map's. */
    int first_value, value_count;
} marq_signature;

/* It lasts as long as the predictor. */
MARQ_API const marq_signature *marq_predictor_signature(const marq_predictor *predictor);

/* From raw inputs to raw outputs, in arrays that do not overlap. An infinity, an index that is no
 * category's, or a result that overflows is MARQ_BAD_INPUT. */
MARQ_API marq_status marq_predict_row(marq_predictor *predictor, const double *inputs,
                                      double *outputs);
/* The same but for rounding, for row-major arrays. It works on 32 rows at a time. */
MARQ_API marq_status marq_predict_rows(marq_predictor *predictor, int64_t rows,
                                       const double *inputs, double *outputs);
/* Also sets jacobian[k * input_count + i] to the derivative of value k by input i. It is 0 for a
 * category, and for a missing number it is that at the training mean. `outputs` may be NULL. */
MARQ_API marq_status marq_jacobian_row(marq_predictor *predictor, const double *inputs,
                                       double *outputs, double *jacobian);

#ifdef __cplusplus
}
#endif

#endif
