/* What becomes of recorded fits: each fold's scores, the ranking and the ensemble. */
#include "api/model.h"
#include "api/scores.h"
#include "api/study.h"

/* Collective in the first group. Gives the restart in `place`, and unless that is marked as failed,
 * its model, which shares the study's variables and scalings. The caller frees the model's arena.
 */
static marq_status fetch_fit(Study *study, int candidate, int fold, int place, FitRecord *record,
                             Model *model) {
    marq_context *context = study->context;
    const FitRecord *found = NULL;
    if (study->records)
        found = restart_in_place(study_restarts(study, candidate, fold),
                                 (int)study->settings.restarts, place);
    *record = found ? *found : (FitRecord){.failed = true};
    comm_broadcast(study->group, record, sizeof *record);
    if (record->failed)
        return MARQ_OK;
    TRY(study_shape_model(study, candidate, fold, model, &context->error));
    model->weights = TAKE(&model->arena, double, model->network.weights);
    AGREE(context, arena_check(&model->arena, &context->error));
    AGREE(context, found
                       ? folder_read_weights(&study->folder, found, model->weights, &context->error)
                       : MARQ_OK);
    comm_broadcast(study->group, model->weights, model->network.weights * sizeof(double));
    return MARQ_OK;
}

static marq_status score_set(Study *study, const FitRecord *record, SetName set, Model *model,
                             marq_scores *scores) {
    marq_context *context = study->context;
    const Frame *frame = &study->designs[record->candidate].frames[record->fold];
    Rows rows = study_rows(study, frame, set);
    if (model_is_map(model))
        return study_score_map(study, &rows, model, scores);
    Tally tally;
    AGREE(context, tally_open(&tally, model, study->cpu, &model->arena, &context->error));
    AGREE(context, tally_add_listed(&tally, &rows, &context->error));
    *scores = tally_finish(context->comm, &tally);
    return MARQ_OK;
}

static double error_of(const Model *model, const marq_scores *scores) {
    if (model_is_map(model))
        return scores->quantization_error;
    return model_classes(model) ? 1 - scores->accuracy : scores->rmse;
}

static marq_status score_fold(Study *study, int candidate, int fold, Model *model,
                              FoldScore *score) {
    FitRecord kept;
    marq_scores train, held_out;
    *score = (FoldScore){-1, NAN, NAN, NAN};
    TRY(fetch_fit(study, candidate, fold, 0, &kept, model));
    if (kept.failed)
        return MARQ_OK;
    TRY(score_set(study, &kept, SET_TRAIN, model, &train));
    TRY(score_set(study, &kept, SET_TEST, model, &held_out));
    if (isfinite(error_of(model, &held_out)) && isfinite(held_out.loss))
        *score = (FoldScore){kept.restart, error_of(model, &train), error_of(model, &held_out),
                             held_out.loss};
    return MARQ_OK;
}

static marq_status score_candidate(Study *study, Standing *standing) {
    int folds = (int)study->settings.folds;
    FoldScore *scores = study->scores + (int64_t)standing->candidate * folds;
    for (int fold = 0; fold < folds && !study->halted; fold++) {
        Model model = {0};
        marq_status status = score_fold(study, standing->candidate, fold, &model, &scores[fold]);
        arena_free(&model.arena);
        TRY(status);
        study->halted = comm_any(study->group, study_attend(study));
    }
    standing_summarise(standing, scores, folds);
    /* Equal numbers of mistakes must tie, in whichever folds they fall. */
    if (model_classes(study->training.model) && !study_of_maps(study))
        standing->held_out.mean = round(standing->held_out.mean * 1e12) / 1e12;
    standing->round = study->round;
    return MARQ_OK;
}

marq_status study_rank(Study *study) {
    Device *device = &(study_of_maps(study) ? study->backend : study->cpu)->device;
    device->gives_up = study_attend;
    device->patron = study;
    marq_status status = MARQ_OK;
    int entrants = halving_entrants(study->candidates.count, study->round);
    for (int place = 0; place < entrants && status == MARQ_OK && !study->halted; place++)
        status = score_candidate(study, &study->standings[place]);
    device->gives_up = NULL;
    if (status != MARQ_OK || study->halted)
        return status;
    rank_standings(study->standings, study->candidates.count);
    if (!study->standings->failed)
        return MARQ_OK;
    const char *cause =
        study->failed ? "fits.csv has the reasons; delete its failed lines to try those fits again"
                      : "the held-out error overflows";
    return BAD_INPUT(&study->context->error,
                     "no candidate could be fitted and scored on every fold: %s",
                     *study->first_failure.message ? study->first_failure.message : cause);
}

typedef struct {
    Model *models;
    const Model **members;
    int count;
    json_t *origins;
} Team;

/* Every fold's kept restart comes before any fold's second best. Held-out error does not choose
 * among folds, since it would only favour the easy ones. */
static marq_status enlist(Study *study, int candidate, Team *team) {
    int folds = (int)study->settings.folds;
    for (int i = 0; i < folds * study->settings.restarts && team->count < study->settings.ensemble;
         i++) {
        Model *model = &team->models[team->count];
        FitRecord fit;
        TRY(fetch_fit(study, candidate, i % folds, i / folds, &fit, model));
        if (fit.failed)
            continue;
        team->members[team->count++] = model;
        json_array_append_new(team->origins,
                              json_pack("{sisisi}", "candidate", candidate + 1, "fold",
                                        fit.fold + 1, "restart", fit.restart + 1));
    }
    return MARQ_OK;
}

/* Outputs of different kinds cannot be averaged, so the best candidate's kind decides. */
static marq_status gather_team(Study *study, Team *team, Model *ensemble) {
    marq_context *context = study->context;
    const Standing *ranked = study->standings;
    const marq_settings *all = study->candidates.settings, *best = all + ranked->candidate;
    AGREE(context, arena_check(&study->arena, &context->error));
    for (const Standing *at = ranked; at < ranked + study->candidates.count; at++)
        if (!at->failed && all[at->candidate].loss == best->loss &&
            all[at->candidate].output_activation == best->output_activation)
            TRY(enlist(study, at->candidate, team));
    if (team->count < study->settings.ensemble)
        context_note(context, "only %d fits can join the ensemble", team->count);
    return context_agree(context,
                         model_ensemble(team->members, team->count, ensemble, &context->error));
}

static marq_status record_ensemble(Study *study, Model *ensemble, json_t *origins) {
    marq_context *context = study->context;
    Tally tally;
    AGREE(context, tally_open(&tally, ensemble, study->cpu, &study->arena, &context->error));
    AGREE(context, tally_add_raw(&tally, &study->training.sets[SET_TEST], &context->error));
    marq_scores test = tally_finish(context->comm, &tally);
    study->ensemble = json_pack("{sOso}", "members", origins, "test",
                                scores_json(&test, model_classes(ensemble) > 0));
    return context_agree(context,
                         training_record(&study->training, &study->settings, MARQ_FOR_SEARCH,
                                         ensemble, json_incref(study->ensemble)));
}

marq_status study_ensemble(Study *study, Model *ensemble) {
    int64_t size = study->settings.ensemble;
    Team team = {TAKE(&study->arena, Model, size), TAKE(&study->arena, const Model *, size), 0,
                 json_array()};
    marq_status status = gather_team(study, &team, ensemble);
    if (status == MARQ_OK)
        status = record_ensemble(study, ensemble, team.origins);
    for (int m = 0; team.models && m < size; m++)
        arena_free(&team.models[m].arena);
    json_decref(team.origins);
    return status;
}
