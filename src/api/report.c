#include "api/report.h"

#include "api/model.h"
#include "api/settings.h"
#include "api/text.h"

const char *const RESULT_KEYS[GIVEN_ROWS] = {"train", "validation", "test"};

void report_remark(Reporting *reporting, const char *text) {
    Report *report = &reporting->report;
    if (report->remark_count < MOST_REMARKS)
        report->remarks[report->remark_count++] = text;
}

static marq_status publish(const Reporting *reporting) {
    const Report *report = &reporting->report;
    json_t *result = json_object(), *rows = json_object();
    for (int kind = 0; kind < ROW_KINDS; kind++)
        if (report->plotted[kind])
            put_count(rows, kind == GIVEN_ROWS ? "given" : RESULT_KEYS[kind],
                      report->scores[kind].rows);
    put_text(result, "output", reporting->path);
    put_text(result, "command", report->command);
    json_object_set_new(result, "rows", rows);
    return context_publish(reporting->context, result);
}

static marq_status make_report(Reporting *reporting) {
    Error *error = &reporting->context->error;
    TRY(check_output_spares(reporting->context, reporting->path, reporting->source,
                            reporting->data));
    TRY(report_read_search(reporting));
    report_describe(reporting);
    report_spell_command(reporting);
    TRY(report_use_rows(reporting));
    TRY(arena_check(&reporting->arena, error));
    TRY(report_write(&reporting->report, reporting->path, error));
    return publish(reporting);
}

static marq_status report_here(marq_context *context, const void *argument) {
    Reporting reporting = *(const Reporting *)argument;
    reporting.context = context;
    reporting.report.model = reporting.model;
    reporting.recorded = json_loads(reporting.model->settings, 0, NULL);
    reporting.result = json_loads(reporting.model->result, 0, NULL);
    if (reporting.model->origin)
        reporting.origin = json_loads(reporting.model->origin, 0, NULL);
    marq_status status = make_report(&reporting);
    json_decref(reporting.recorded);
    json_decref(reporting.result);
    json_decref(reporting.origin);
    json_decref(reporting.study);
    arena_free(&reporting.arena);
    return status;
}

marq_status marq_report(marq_context *context, const marq_model *model, const marq_data *data,
                        const marq_settings *settings, const char *path) {
    Reporting reporting = {NULL, model, &model->core, model->path, data, .path = path};
    AGREE(context, settings_take(settings, &reporting.settings, &context->error));
    reporting.settings.closed_loop = reporting.settings.jacobian = 0;
    reporting.settings.layer = 0;
    return context_on_first_rank(context, report_here, &reporting);
}
