/* The checkpoints of a study's fits under way. Each is a file of its own, which only the first rank
 * of the fit's group writes. Rank 0 removes it once the fit's record is on the disk. */
#include "api/study.h"
#include "io/checkpoint_file.h"

/* A stop saves no fit that would lose less than this. */
static const double TRIFLING_SECONDS = 1;

typedef struct {
    Keeper keeper;
    Study *study;
    const char *path;
    double since; /* the clock when its state was last safe */
    Snapshot state;
} FitKeeper;

static bool wants(void *user, bool last) {
    const FitKeeper *fit = user;
    const Study *study = fit->study;
    double unsaved = clock_seconds() - fit->since, every = study->settings.checkpoint_every;
    if (last)
        return fit->keeper.advanced && unsaved >= fmin(every, TRIFLING_SECONDS);
    return unsaved + fit->keeper.round_seconds >= every && !study->scribe.busy;
}

static void save(void *user, const Snapshot *state, const Outcome *so_far) {
    (void)so_far;
    FitKeeper *fit = user;
    Study *study = fit->study;
    pthread_mutex_lock(&study->filing);
    folder_admit_states(study->output);
    scribe_post(&study->scribe, NULL, state, fit->path, NULL);
    pthread_mutex_unlock(&study->filing);
    fit->since = clock_seconds();
}

/* A fit whose checkpoint is damaged starts again. */
static bool read_state(FitKeeper *fit, Arena *arena) {
    Error ignored;
    fit->state.arena = *arena;
    pthread_mutex_lock(&fit->study->filing);
    marq_status status = checkpoint_file_read(fit->path, &fit->state, &ignored);
    pthread_mutex_unlock(&fit->study->filing);
    *arena = fit->state.arena;
    fit->state.arena = (Arena){0};
    return status == MARQ_OK;
}

Keeper *study_keeper(Study *study, const FitRecord *record, Arena *arena) {
    if (!study->keeps_states)
        return NULL;
    FitKeeper *fit = TAKE(arena, FitKeeper, 1);
    if (fit)
        *fit = (FitKeeper){{wants, save, .user = fit},
                           study,
                           folder_state_path(study->output, record, arena),
                           .since = clock_seconds()};
    bool found = study->has_states && comm_all(study->group, fit && read_state(fit, arena));
    if (fit && found)
        fit->keeper.resumed = &fit->state;
    return fit ? &fit->keeper : NULL;
}

void study_find_states(Study *study) {
    const char *folder = study->output;
    if (!folder)
        return;
    study->keeps_states = comm_all(study->group, folder_is_visible(folder));
    study->has_states = comm_all(study->group, folder_has_states(folder));
    study->synced = clock_seconds();
    if (!comm_all(study->comm, study->keeps_states))
        context_note(
            study->context,
            "some ranks cannot see %s, so a fit that they have under way cannot be resumed",
            folder);
}

static bool is_recorded(void *user, const FitRecord *fit) {
    const FitRecord *latest = study_latest(user, fit);
    return latest && latest->round >= fit->round;
}

marq_status study_sync(Study *study, bool idle, Error *error) {
    TRY(folder_sync(&study->folder, error));
    folder_sweep_states(&study->folder, is_recorded, study, idle);
    study->synced = clock_seconds();
    return MARQ_OK;
}
