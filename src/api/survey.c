#include "api/survey.h"

#include "io/pending.h"

static marq_status join_parts(marq_context *context, Source *source, const Bytes *own, Bytes *all) {
    int64_t before = 0, size = 0;
    comm_offsets(context->comm, (int64_t)own->size, &before, &size);
    AGREE(context, bytes_reserve(all, (size_t)size, &context->error));
    comm_gather(context->comm, own->data, own->size, all->data);
    return pending_join(source, all->data, size, &context->error);
}

/* Where a part cannot be surveyed on its own, every rank surveys the whole file. */
static marq_status share_out(marq_context *context, Source *source) {
    Bytes own = {0}, all = {0};
    bool sound = pending_survey(source, marq_rank(context), marq_ranks(context), &own);
    marq_status status = comm_all(context->comm, sound) ? join_parts(context, source, &own, &all)
                                                        : pending_finish(source, &context->error);
    bytes_free(&own);
    bytes_free(&all);
    return status;
}

marq_status survey_compare(marq_context *context, const Source *source) {
    double size = (double)source->pending, rows = (double)source->rows,
           columns = source->column_count;
    double most[] = {size, -size, rows, -rows, columns, -columns};
    comm_reduce(context->comm, most, 6, COMM_MAX);
    if (most[0] != -most[1] || most[2] != -most[3] || most[4] != -most[5])
        return BAD_INPUT(&context->error, "%s: the ranks see different rows or columns",
                         source->path);
    return MARQ_OK;
}

marq_status survey_together(marq_context *context, Source *source) {
    TRY(survey_compare(context, source));
    if (!source->pending)
        return MARQ_OK;
    return context_agree(context, marq_ranks(context) > 1
                                      ? share_out(context, source)
                                      : pending_finish(source, &context->error));
}
