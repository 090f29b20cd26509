/* A study's one table, its folds, and each fold's scalings. */
#include <inttypes.h>

#include "api/design.h"
#include "api/grouping.h"
#include "api/methods.h"
#include "api/scaling.h"
#include "api/scores.h"
#include "api/study.h"
#include "search/folds.h"

/* Each fold lists all rows, so many folds of many rows would dwarf the table itself. */
enum { FEW_FOLDS = 20, MAX_FOLD_ROWS = 500000000 };

/* A caller gives each rank its own rows, but each group needs them all. */
static const double *regroup(Study *study, const double *mine, int width, int64_t all_rows) {
    double *all = TAKE(&study->arena, double, all_rows *width);
    if (context_agree(study->context, arena_check(&study->arena, &study->context->error)))
        return NULL;
    comm_gather(study->comm, mine, study->training.data->rows * width * sizeof *all, all);
    return all + share_start(all_rows, comm_rank(study->group), comm_size(study->group)) * width;
}

static marq_status regroup_arrays(Study *study) {
    marq_context *context = study->context;
    const marq_data *data = study->training.data;
    Sheet sheet = {0};
    marq_status status = sheet_open(context, data, &study->settings, (Reading){0}, &sheet);
    int64_t rows = sheet.table.rows;
    bool weighted = sheet.weight_column == sheet.table.column_count;
    sheet_close(&sheet);
    TRY(status);
    AGREE(context, weighted && data->rows > 0 && !data->weights
                       ? BAD_INPUT(&context->error, "only some ranks give row weights")
                       : MARQ_OK);
    int rank = comm_rank(study->group), ranks = comm_size(study->group);
    marq_data *arrays = &study->arrays;
    *arrays = *data;
    arrays->rows = share_start(rows, rank + 1, ranks) - share_start(rows, rank, ranks);
    arrays->inputs = regroup(study, data->inputs, data->input_count, rows);
    arrays->targets = regroup(study, data->targets, data->target_count, rows);
    arrays->weights = weighted ? regroup(study, data->weights, 1, rows) : NULL;
    study->training.data = arrays;
    return context_agree(context, arena_check(&study->arena, &context->error));
}

static marq_status check_sources(const Study *study) {
    const marq_data *data = study->training.data, *test = study->settings.test_data;
    if (test && !test->path && comm_size(study->group) < comm_size(study->comm))
        return BAD_INPUT(&study->context->error,
                         "on several ranks, a search takes its test rows as a file or a share");
    const char *paths[] = {data->path, data->labels, test ? test->path : NULL,
                           test ? test->labels : NULL};
    for (size_t i = study->training.saved.stand_in ? 2 : 0; i < sizeof paths / sizeof *paths; i++)
        if (paths[i])
            TRY(sheet_check_shared(study->context, paths[i]));
    return MARQ_OK;
}

static bool keeps_order(int split) {
    return split == MARQ_CONTIGUOUS || split == MARQ_FORWARD;
}

static Population population(const Study *study, int64_t rows, const int *strata, const int *groups,
                             uint32_t round) {
    return (Population){rows,
                        strata,
                        groups,
                        keeps_order(study->settings.split),
                        (Random){(uint64_t)study->settings.seed, RANDOM_FOLDS, round},
                        study->settings.split == MARQ_FORWARD};
}

/* Moves whole groups, or the last rows, from the final model's training rows to `set`. */
static marq_status carve_final(Study *study, SetName set, double share, Arena *scratch) {
    int64_t rows = study->training.rows;
    int *strata = TAKE(scratch, int, rows);
    bool *carved = TAKE(scratch, bool, rows);
    TRY(arena_check(scratch, &study->context->error));
    for (int64_t row = 0; row < rows; row++)
        strata[row] = study->final_set[row] == SET_TRAIN ? 0 : -1;
    Population all = population(study, rows, strata, study->groups, 1 + set);
    Deck deck;
    TRY(deck_open(&deck, &all, scratch, &study->context->error));
    deck_carve(&deck, NULL, NO_FOLD, share, carved);
    for (int64_t row = 0; row < rows; row++)
        study->final_set[row] = carved[row] ? set : study->final_set[row];
    return MARQ_OK;
}

/* Where neither groups nor order matter, the final model has the very sets of marq_train. */
static marq_status choose_final_sets(Study *study, Split split, Arena *scratch) {
    const marq_settings *settings = &study->training.settings;
    bool plain = split.in_time || (!study->groups && !keeps_order(settings->split));
    study->final_set = TAKE(&study->arena, uint8_t, split.rows);
    TRY(arena_check(&study->arena, &study->context->error));
    if (plain) {
        split_name(&split, 0, split.rows, study->final_set);
        return MARQ_OK;
    }
    memset(study->final_set, SET_TRAIN, (size_t)split.rows);
    TRY(carve_final(study, SET_TEST, settings->test, scratch));
    return carve_final(study, SET_VALIDATION, settings->validation, scratch);
}

static marq_status read_table(Study *study, Arena *scratch) {
    marq_context *context = study->context;
    Training *training = &study->training;
    Placement placement;
    Split split;
    TRY(training_open(training, &placement, &split));
    marq_settings choice = study->settings;
    saved_rows_redirect(&training->saved, training->data, &choice);
    if (choice.group)
        TRY(grouping_read(context, &choice, &training->sheet, &study->arena, &study->groups));
    AGREE(context, choose_final_sets(study, split, scratch));
    TRY(training_load(training, placement, split_off_test(split.rows, study->final_set)));
    return training_weigh(training, &study->mass);
}

static int stratum(const Study *study, int64_t n) {
    const RowSet *table = &study->training.sets[SET_TRAIN];
    int outputs = study->training.model->network.outputs;
    bool stratified = study->settings.split == MARQ_STRATIFIED;
    /* A map learns from a row without a label too. */
    if (study_of_maps(study) && set_weight(table, n) > 0)
        return stratified && !isnan(table->targets[n]) ? (int)table->targets[n] : 0;
    if (!set_row_counts(table, n, outputs))
        return -1;
    return stratified ? winning_class(table->targets + n * outputs, outputs) : 0;
}

static marq_status check_deck(const Study *study, const Deck *deck) {
    if (deck->group_count >= study->settings.folds + deck->forward)
        return MARQ_OK;
    return BAD_INPUT(&study->context->error,
                     "%" PRId64 " folds need %s %s with a target and a weight, and there "
                     "%s %" PRId64 "; lower --folds",
                     study->settings.folds, deck->forward ? "more" : "as many",
                     study->groups ? "groups" : "rows", deck->group_count == 1 ? "is" : "are",
                     deck->group_count);
}

static marq_status deal_table(Study *study, Deck *deck, Arena *scratch) {
    marq_context *context = study->context;
    const RowSet *table = &study->training.sets[SET_TRAIN];
    int *mine = TAKE(scratch, int, table->count), *strata = TAKE(scratch, int, table->total);
    int *groups = study->groups ? TAKE(scratch, int, table->total) : NULL;
    AGREE(context, arena_check(scratch, &context->error));
    for (int64_t n = 0; n < table->count; n++) {
        mine[n] = stratum(study, n);
        set_pass(table, n);
    }
    comm_gather(context->comm, mine, table->count * sizeof *mine, strata);
    for (int64_t row = 0, n = 0; groups && row < study->training.rows; row++)
        if (study->final_set[row] != SET_TEST)
            groups[n++] = study->groups[row];
    Population rows = population(study, table->total, strata, groups, 0);
    AGREE(context, deck_open(deck, &rows, scratch, &context->error));
    TRY(check_deck(study, deck));
    study->fold_of = TAKE(&study->arena, int, table->total);
    study->folds = TAKE(&study->arena, Fold, study->settings.folds);
    AGREE(context, arena_check(&study->arena, &context->error));
    return context_agree(
        context, deck_deal(deck, (int)study->settings.folds, study->fold_of, &context->error));
}

/* Counts the fold's rows, and lists them if there is room for that. */
static void list_rows(Study *study, Fold *fold, int f, const bool *validates) {
    const RowSet *table = &study->training.sets[SET_TRAIN];
    for (int s = 0; s < SET_COUNT; s++)
        fold->sets[s].count = 0;
    for (int64_t n = 0, row = table->first; n < table->count; n++, row++) {
        set_pass(table, n);
        if (study->fold_of[row] != f &&
            !fold_teaches(study->settings.split == MARQ_FORWARD, study->fold_of[row], f))
            continue;
        SetName s = study->fold_of[row] == f      ? SET_TEST
                    : validates && validates[row] ? SET_VALIDATION
                                                  : SET_TRAIN;
        RowSet *set = &fold->sets[s];
        if (fold->index[s])
            fold->index[s][set->count] = n;
        if (set->weights && table->weights)
            set->weights[set->count] = table->weights[n];
        set->count++;
    }
}

static marq_status make_fold(Study *study, Fold *fold, int f, const bool *validates) {
    marq_context *context = study->context;
    list_rows(study, fold, f, validates);
    for (int s = 0; s < SET_COUNT; s++) {
        RowSet *set = &fold->sets[s];
        comm_offsets(context->comm, set->count, &set->first, &set->total);
        fold->index[s] = TAKE(&study->arena, int64_t, set->count);
        if (study->training.sets[SET_TRAIN].weights)
            set->weights = TAKE(&study->arena, double, set->count);
    }
    AGREE(context, arena_check(&study->arena, &context->error));
    list_rows(study, fold, f, validates);
    sets_raise_weights(context->comm, fold->sets);
    return MARQ_OK;
}

static marq_status settle_split(Study *study) {
    marq_settings *settings = &study->settings;
    bool series = model_is_series(study->training.model);
    bool classes = model_classes(study->training.model) > 0;
    if (settings->split == MARQ_AUTO)
        settings->split = series ? MARQ_FORWARD : classes ? MARQ_STRATIFIED : MARQ_SHUFFLED;
    if (settings->split == MARQ_STRATIFIED && !classes)
        return BAD_INPUT(&study->context->error, "--split stratified is for classes");
    if (series && !keeps_order(settings->split))
        return BAD_INPUT(&study->context->error, "with lags, neighbouring rows give each other "
                                                 "away, so --split is forward or contiguous");
    return MARQ_OK;
}

static marq_status make_folds(Study *study, Arena *scratch) {
    const marq_settings *settings = &study->settings;
    TRY(settle_split(study));
    int64_t rows = study->training.sets[SET_TRAIN].total;
    if (settings->folds > FEW_FOLDS && rows * settings->folds > MAX_FOLD_ROWS)
        return BAD_INPUT(&study->context->error, "%" PRId64 " rows allow at most %" PRId64 " folds",
                         rows, larger(FEW_FOLDS, MAX_FOLD_ROWS / rows));
    bool *validates = TAKE(scratch, bool, rows);
    Deck deck;
    TRY(deal_table(study, &deck, scratch));
    for (int f = 0; f < settings->folds; f++) {
        deck_carve(&deck, study->fold_of, f, study->training.settings.validation, validates);
        TRY(make_fold(study, &study->folds[f], f, validates));
    }
    return MARQ_OK;
}

static marq_status make_whole_folds(Study *study) {
    study->whole_folds = TAKE(&study->arena, Fold, study->settings.folds);
    AGREE(study->context, arena_check(&study->arena, &study->context->error));
    for (int f = 0; f < study->settings.folds; f++)
        TRY(make_fold(study, &study->whole_folds[f], f, NULL));
    return MARQ_OK;
}

Rows study_rows(const Study *study, const Frame *frame, SetName set) {
    const RowSet *table = &study->training.sets[SET_TRAIN];
    Rows rows = set_rows(&frame->fold->sets[set]);
    rows.inputs = table->inputs;
    rows.targets = table->targets;
    rows.index = frame->fold->index[set];
    rows.stored = table->count;
    rows.pager = table->pager;
    rows.raw = frame->raw;
    return rows;
}

static marq_status fit_frame(Study *study, const marq_settings *settings, const Fold *fold,
                             Frame *frame) {
    Model *model = study->training.model;
    const Network *network = &model->network;
    frame->fold = fold;
    Rows rows = study_rows(study, frame, SET_TRAIN); /* unscaled, as the frame is still empty */
    frame->constant = TAKE(&study->arena, bool, network->inputs);
    frame->raw = TAKE(&study->arena, RawColumn, network->inputs + network->outputs);
    AGREE(study->context, arena_check(&study->arena, &study->context->error));
    TRY(scaling_fit(study->context, settings, &rows, model, frame->constant));
    scaling_describe(model, frame->raw);
    frame->inputs = model->input_scaling;
    frame->outputs = model->output_scaling;
    frame->fill = model->fill;
    return MARQ_OK;
}

static bool scale_alike(const marq_settings *a, const marq_settings *b) {
    return a->validation == b->validation && a->scale == b->scale &&
           a->scale_targets == b->scale_targets && a->output_activation == b->output_activation &&
           (a->output_activation != MARQ_TANH || a->amplitude == b->amplitude);
}

/* `owners` lists the candidates that have frames of their own. */
static marq_status give_frames(Study *study, int c, int *owners, int *owner_count) {
    const marq_settings *settings = study->candidates.settings;
    for (int i = 0; i < *owner_count; i++)
        if (scale_alike(&settings[owners[i]], &settings[c])) {
            study->designs[c].frames = study->designs[owners[i]].frames;
            return MARQ_OK;
        }
    bool whole = settings[c].validation != study->training.settings.validation;
    if (whole && !study->whole_folds)
        TRY(make_whole_folds(study));
    const Fold *folds = whole ? study->whole_folds : study->folds;
    Frame *frames = TAKE(&study->arena, Frame, study->settings.folds);
    AGREE(study->context, arena_check(&study->arena, &study->context->error));
    for (int f = 0; f < study->settings.folds; f++)
        TRY(fit_frame(study, &settings[c], &folds[f], &frames[f]));
    study->designs[c].frames = frames;
    owners[(*owner_count)++] = c;
    return MARQ_OK;
}

/* Leaves the candidate's network in the study's model. */
static marq_status settle_candidate(Study *study, int c) {
    Model *model = study->training.model;
    marq_settings *settings = &study->candidates.settings[c];
    Error *error = &study->context->error;
    int outputs = model->network.outputs;
    if (settings->validation == MARQ_AUTO)
        settings->validation = study->training.settings.validation;
    TRY(design_ends(settings, model, error));
    if (model->network.outputs != outputs)
        return BAD_INPUT(error, "softmax codes two classes as two outputs, so it cannot share a "
                                "search with other output activations");
    /* A map's default size goes by the rows, as in marq_som. */
    double mass = study_of_maps(study) ? (double)study->training.rows : study->mass;
    TRY(design_layers(settings, mass * (1 - settings->validation), model, error));
    Split split = split_make(study->training.rows, settings->validation, settings->test, 0);
    methods_size(settings, split.sizes[SET_TRAIN]);
    study->designs[c].weights = model->network.weights;
    return settings->map ? study_check_maps(study, c, error)
                         : design_measure(settings, model, error);
}

static marq_status settle_candidates(Study *study, Arena *scratch) {
    marq_context *context = study->context;
    const Candidates *candidates = &study->candidates;
    int *owners = TAKE(scratch, int, candidates->count), owner_count = 0;
    study->designs = TAKE(&study->arena, Design, candidates->count);
    AGREE(context, arena_check(scratch, &context->error));
    AGREE(context, arena_check(&study->arena, &context->error));
    for (int c = 0; c < candidates->count; c++) {
        marq_status status = context_agree(context, settle_candidate(study, c));
        if (status == MARQ_OK)
            status = give_frames(study, c, owners, &owner_count);
        TRY(candidate_blame(candidates, c, status, &context->error));
    }
    return MARQ_OK;
}

/* A sum over the rows, so that it does not depend on how the ranks share them. */
static uint64_t fingerprint(const Study *study) {
    const RowSet *table = &study->training.sets[SET_TRAIN];
    const Network *network = &study->training.model->network;
    uint64_t sum = 0;
    for (int64_t n = 0, row = table->first; n < table->count; n++, row++) {
        uint64_t hash = scramble((uint64_t)row, (uint64_t)study->fold_of[row]);
        hash = hash_numbers(hash, table->inputs + n * network->inputs, network->inputs);
        hash = hash_numbers(hash, table->targets + n * network->outputs, network->outputs);
        sum += table->weights ? hash_numbers(hash, table->weights + n, 1) : hash;
        set_pass(table, n);
    }
    return hash_of_all(study->group, sum);
}

static marq_status load_with(Study *study, Arena *scratch) {
    TRY(read_table(study, scratch));
    TRY(make_folds(study, scratch));
    study->fingerprint = fingerprint(study);
    return settle_candidates(study, scratch);
}

static marq_status load_in_group(Study *study) {
    Arena scratch = {0};
    marq_status status = load_with(study, &scratch);
    arena_free(&scratch);
    return status;
}

marq_status study_load(Study *study) {
    marq_context *context = study->context;
    AGREE(context, check_sources(study));
    if (!study->training.data->path && comm_size(study->group) < comm_size(study->comm))
        TRY(regroup_arrays(study));
    TRY(study_in_groups(study, false, load_in_group));
    uint64_t first = study->fingerprint;
    comm_broadcast(study->comm, &first, sizeof first);
    return context_agree(context, first == study->fingerprint
                                      ? MARQ_OK
                                      : BAD_INPUT(&context->error, "the ranks see different data"));
}

marq_status study_divide(Study *study) {
    Training *training = &study->training;
    bool *validates = TAKE(&study->arena, bool, training->sets[SET_TRAIN].total);
    AGREE(study->context, arena_check(&study->arena, &study->context->error));
    for (int64_t row = 0, n = 0; row < training->rows; row++)
        if (study->final_set[row] != SET_TEST)
            validates[n++] = study->final_set[row] == SET_VALIDATION;
    return sets_hold_out(study->context, training->sets, validates, &training->model->network,
                         &training->housing);
}
