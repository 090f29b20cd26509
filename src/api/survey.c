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
    double sound = pending_survey(source, marq_rank(context), marq_ranks(context), &own);
    comm_reduce(context->comm, &sound, 1, COMM_MIN);
    marq_status status = sound != 0 ? join_parts(context, source, &own, &all)
                                    : pending_finish(source, &context->error);
    bytes_free(&own);
    bytes_free(&all);
    return status;
}

marq_status survey_together(marq_context *context, Source *source) {
    double size = (double)source->pending, columns = source->column_count;
    double most[] = {size, -size, columns, -columns};
    comm_reduce(context->comm, most, 4, COMM_MAX);
    if (most[0] == 0)
        return MARQ_OK;
    if (most[0] != -most[1] || most[2] != -most[3])
        return BAD_INPUT(&context->error, "%s: the ranks see different rows or columns",
                         source->path);
    return context_agree(context, marq_ranks(context) > 1
                                      ? share_out(context, source)
                                      : pending_finish(source, &context->error));
}
