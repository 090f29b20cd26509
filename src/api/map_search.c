/* A study's fits and scores, where its candidates are maps. A group fits one map at a time. */
#include "api/study.h"
#include "som/score.h"

marq_status study_check_maps(const Study *study, int candidate, Error *error) {
    if (json_object_get(study->candidates.varied, "scale"))
        return BAD_INPUT(error, "distances in different scalings cannot be compared, so a search "
                                "of maps takes one value of --scale");
    if (study->designs[candidate].weights > MAX_WEIGHTS)
        return BAD_INPUT(error, "in a search, a map's nodes times its inputs are at most %d",
                         MAX_WEIGHTS);
    return MARQ_OK;
}

marq_status study_fit_maps(void *user, const Feed *feed, double *seconds, Error *error) {
    Study *study = user;
    SomJob *job = &study->next_map;
    Job fit;
    marq_solver solver;
    for (void *ticket = NULL; feed->take(feed->user, &fit, &solver, &ticket);) {
        Error failure;
        job->watch = (Watch){.attend = feed->attend, .user = feed->user, .keeper = fit.keeper};
        marq_status status = som_train(study->group, study->backend, job, &failure);
        /* Only a map that does not fit is the candidate's own fault. */
        const Outcome *made = &job->outcome;
        Outcome outcome = {status == MARQ_FAILED ? MARQ_STOP_CANCELLED : made->stop,
                           made->iterations, .loss = made->iterations ? made->loss : 0,
                           .seconds = made->seconds};
        feed->give(feed->user, ticket, &outcome, status == MARQ_BAD_INPUT ? failure.message : NULL);
        if (status == MARQ_FAILED)
            return FAILURE(error, "%s", failure.message);
        *seconds += outcome.seconds;
    }
    return MARQ_OK;
}

marq_status study_score_map(Study *study, const Rows *rows, Model *model, marq_scores *scores) {
    model->map.codes = model->weights;
    TRY(som_score(study->group, study->backend, model, rows, scores, &study->context->error));
    scores->loss = scores->topographic_error;
    return MARQ_OK;
}
