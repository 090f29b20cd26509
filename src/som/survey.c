/* Which of a map's rows count, what they span, and fetching them by number. */
#include "som/trainer.h"

typedef struct {
    _Alignas(64) int64_t count;
    double mass, extent, magnitude;
    bool gaps;
} Tally;

typedef struct {
    const SomJob *job;
    Tally parts[MOST_ROW_PARTS];
} Survey;

static void tally_rows(void *job, int part, int64_t first, int64_t end) {
    Survey *survey = job;
    const Rows *rows = &survey->job->rows;
    Tally *tally = &survey->parts[part];
    for (int64_t n = first; n < end; n++) {
        bool gaps = false;
        double extent = counted_extent(survey->job->model, rows, n, &gaps);
        if (extent < 0)
            continue;
        tally->count++;
        tally->gaps |= gaps;
        tally->extent = fmax(tally->extent, extent);
        tally->mass += rows_weight(rows, n);
        tally->magnitude += rows_weight(rows, n) * extent;
    }
}

static marq_status list_rows(Trainer *trainer, int64_t count) {
    const Rows *given = &trainer->job->rows;
    trainer->rows = *given;
    if (count == given->count)
        return MARQ_OK;
    int64_t *index = TAKE(&trainer->arena, int64_t, count);
    double *weights = given->weights ? TAKE(&trainer->arena, double, count) : NULL;
    TRY(arena_check(&trainer->arena, trainer->error));
    trainer->rows = (Rows){count, .inputs = given->inputs, .weights = weights, .index = index,
                           .pager = given->pager};
    for (int64_t n = 0; n < given->count; n++) {
        bool gaps = false;
        if (counted_extent(trainer->job->model, given, n, &gaps) >= 0) {
            *index++ = stored_row(given, n);
            if (weights)
                *weights++ = given->weights[n];
        }
        rows_pass(given, n);
    }
    return MARQ_OK;
}

static marq_status survey_here(Trainer *trainer) {
    const Rows *rows = &trainer->job->rows;
    Survey survey = {.job = trainer->job};
    replica_share(&trainer->replica, rows, 0, rows->count, tally_rows, &survey);
    int64_t count = 0;
    for (const Tally *part = survey.parts; part < survey.parts + MOST_ROW_PARTS; part++) {
        count += part->count;
        trainer->replica.map.gaps |= part->gaps;
        trainer->extent = fmax(trainer->extent, part->extent);
        trainer->mass += part->mass;
        trainer->magnitude += part->magnitude;
    }
    return list_rows(trainer, count);
}

marq_status trainer_survey(Trainer *trainer) {
    Comm *comm = trainer->comm;
    if (trainer->job->rules.online && trainer->job->rows.weights)
        return BAD_INPUT(trainer->error, "row weights are for --mode batch, and not for online");
    TRY(comm_agree(comm, survey_here(trainer), trainer->error));
    double sums[] = {trainer->mass, trainer->magnitude};
    double most[] = {trainer->extent, trainer->replica.map.gaps};
    comm_reduce(comm, sums, 2, COMM_SUM);
    comm_reduce(comm, most, 2, COMM_MAX);
    comm_offsets(comm, trainer->rows.count, &trainer->rows.first, &trainer->all_rows);
    trainer->mass = sums[0], trainer->magnitude = sums[1];
    trainer->extent = most[0], trainer->replica.map.gaps = most[1] != 0;
    if (trainer->all_rows == 0)
        return BAD_INPUT(trainer->error, "no training row has a value and a weight above 0");
    return MARQ_OK;
}

void trainer_fetch(const Trainer *trainer, const int64_t *numbers, int64_t count, double *cells,
                   double *weights) {
    enum { TOGETHER = 2048 };
    const Rows *rows = &trainer->rows;
    int inputs = trainer->replica.map.inputs;
    memset(cells, 0, count * inputs * sizeof *cells);
    for (int64_t first = 0; first < count; first += TOGETHER) {
        Pick picks[TOGETHER], *next = picks;
        for (int64_t i = first; i < smaller(count, first + TOGETHER); i++)
            if (numbers[i] >= rows->first && numbers[i] < rows->first + rows->count)
                *next++ = (Pick){numbers[i] - rows->first, i};
        rows_gather(rows, picks, next - picks, (Gathered){inputs, 0, cells, NULL, weights});
    }
    comm_reduce(trainer->comm, cells, count * inputs, COMM_SUM);
    if (weights)
        comm_reduce(trainer->comm, weights, count, COMM_SUM);
}
