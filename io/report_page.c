/* A report's frame: the style sheet, the command, the facts and scores, and the order of figures.
 */
#include <locale.h>
#include <string.h>

#include "io/output.h"
#include "io/report_parts.h"

const char *const ROW_KIND_NAMES[ROW_KINDS] = {"Training rows", "Validation rows", "Test rows",
                                               "Given rows"};

/* The four colours are among Okabe and Ito's. */
static const char STYLE[] =
    "html{background:#fff;color:#1a1a1a;print-color-adjust:exact;-webkit-print-color-adjust:exact}"
    "\n"
    "body{max-width:720px;margin:36px auto;padding:0 16px;overflow-wrap:anywhere;"
    "font:14px/1.45 'Helvetica Neue',Helvetica,Arial,sans-serif}\n"
    "h1{font-size:24px;line-height:1.2;margin:0}\n"
    "h2{font-size:17px;margin:32px 0 8px;padding-bottom:3px;border-bottom:1px solid #bbb;"
    "break-after:avoid}\n"
    "h3{font-size:12px;margin:0;text-align:center;white-space:nowrap;overflow:hidden;"
    "text-overflow:ellipsis}\n"
    "header p{margin:2px 0 0;color:#555;font-size:15px}\n"
    "pre{margin:16px 0 4px;padding:9px 12px;background:#f4f4f4;white-space:pre-wrap;"
    "font:12.5px/1.5 Menlo,Consolas,'DejaVu Sans Mono',monospace;user-select:all}\n"
    "pre span{display:inline-block;max-width:100%}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:1px 18px;margin:14px 0}\n"
    "dt{color:#555}dd{margin:0;unicode-bidi:isolate}\n"
    "table{width:100%;margin:20px 0;border-collapse:collapse;border-bottom:1.5px solid;"
    "font-size:13px;font-variant-numeric:tabular-nums;break-inside:avoid}\n"
    "th{border-top:1.5px solid;border-bottom:.75px solid}\n"
    "th,td{padding:2px 7px;text-align:right;overflow-wrap:normal}\n"
    "th:first-child,td:first-child{text-align:left}td.text{overflow-wrap:anywhere}\n"
    "caption,figcaption,footer,.note{font-size:12.5px;color:#333;text-align:left}\n"
    "caption{padding-bottom:5px}.note{margin:0;color:#555}footer{margin-top:28px;color:#666}\n"
    "figure{margin:24px 0;font-size:0;text-align:center;break-inside:avoid}\n"
    ".nodes "
    ".blank{fill:#fff;stroke:#ddd}rect.blank{fill:none;stroke:#ddd}\n"
    "figcaption{margin-top:4px;break-before:avoid}\n"
    ".panel{display:inline-block;vertical-align:top;margin-bottom:6px;break-inside:avoid}\n"
    ".panel:has(.y) h3{padding-left:38px}\n"
    ".panel>svg{display:block;width:100%;overflow:visible}\n"
    ".legend{margin:0 0 4px;font-size:12px;break-after:avoid}\n"
    ".legend span{display:inline-block;margin:0 9px}.legend "
    "svg{margin-right:5px;overflow:visible}\n"
    "text{font-size:11px;fill:#1a1a1a}.x text,.column,.cell,.label{text-anchor:middle}\n"
    ".y text,.name,.end{text-anchor:end}text.label{font-size:12px;text-anchor:middle}\n"
    ".cell{font-size:10px}.pale{fill:#fff}.aside{fill:#555;font-size:10px}\n"
    ".x path,.y path,.frame{fill:none;stroke:#444;stroke-width:.8}path.grid{stroke:#e6e6e6}\n"
    ".s0{color:#0072b2}.s1{color:#e69f00;stroke-dasharray:6 3}\n"
    ".s2{color:#009e73;stroke-dasharray:1 3}.s3{color:#a8477c}\n"
    ".line{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round;"
    "stroke-linecap:round}\n"
    ".line.s2{stroke-width:1.9}.steps{fill:currentColor;fill-opacity:.09}\n"
    ".families .s3{stroke-dasharray:8 3 1 3}#course .line{stroke-width:1;stroke-dasharray:none}\n"
    ".mark,.bar{fill:currentColor}\n"
    ".hollow{fill:#fff;stroke:currentColor;stroke-width:1.1;stroke-dasharray:none}\n"
    ".guide{stroke:#333;stroke-width:.8;stroke-dasharray:4 3}.spread{stroke:#777}\n"
    ".ring{fill:none;stroke:#1a1a1a}.ramp{stroke:#888;stroke-width:.5}\n"
    ".nodes path{fill:currentColor;stroke:currentColor;stroke-width:.6px;"
    "vector-effect:non-scaling-stroke}\n"
    "image{image-rendering:pixelated}\n"
    "@page{margin:16mm}@media print{body{margin:0 auto;padding:0}}\n";

/* A line then breaks between options, and not after their hyphens. */
static void write_command(Page *page, const char *command) {
    html(page, "<pre id=\"command\">");
    for (const char *next; (next = strstr(command, " -")); command = next + 1)
        html(page, "<span>%s</span> ",
             arena_format(&page->arena, "%.*s", (int)(next - command), command));
    html(page, "<span>%s</span></pre>\n", command);
}

static void write_head(Page *page, const Report *report) {
    html(page,
         "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"/>\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n"
         "<title>%s</title>\n<style>\n",
         report->title);
    (void)fputs(STYLE, page->stream);
    html(page, "</style></head><body>\n<header><h1>%s</h1><p>%s</p></header>\n", report->title,
         report->kind);
    write_command(page, report->command);
    html(page, "<p class=\"note\">%s</p>\n", report->command_remark);
}

static void write_facts(Page *page, const Report *report) {
    html(page, "<dl>");
    for (int i = 0; i < report->fact_count; i++)
        html(page, "<dt>%s</dt><dd>%s</dd>\n", report->facts[i][0], report->facts[i][1]);
    html(page, "</dl>\n");
}

typedef struct {
    const char *heading;
    size_t offset; /* in marq_scores */
} Score;

static const Score SCORES[] = {{"RMSE", offsetof(marq_scores, rmse)},
                               {"R²", offsetof(marq_scores, r2)},
                               {"Quantisation error", offsetof(marq_scores, quantization_error)},
                               {"Topographic error", offsetof(marq_scores, topographic_error)},
                               {"Accuracy", offsetof(marq_scores, accuracy)},
                               {"Loss", offsetof(marq_scores, loss)}};
enum { SCORE_COUNT = sizeof SCORES / sizeof *SCORES };

static double score_of(const Report *report, int kind, const Score *score) {
    bool repeats = score->offset == offsetof(marq_scores, loss) && model_is_map(report->model);
    if (report->scores[kind].rows == 0 || repeats)
        return NAN;
    return *(const double *)((const char *)&report->scores[kind] + score->offset);
}

/* Returns how many scores some kind of rows has. */
static int choose_scores(const Report *report, const Score **shown, const char **headings) {
    int count = 0;
    for (const Score *score = SCORES; score < SCORES + SCORE_COUNT; score++) {
        bool known = false;
        for (int kind = 0; kind < ROW_KINDS; kind++)
            known |= !isnan(score_of(report, kind, score));
        if (known) {
            headings[count] = score->heading;
            shown[count++] = score;
        }
    }
    return count;
}

static void write_scores(Page *page, const Report *report) {
    const Score *shown[SCORE_COUNT];
    const char *headings[SCORE_COUNT + 3] = {"", "Rows"};
    int count = choose_scores(report, shown, headings + 2);
    if (count == 0)
        return;
    html_table_open(page, "scores", "Scores");
    if (!model_is_map(report->model) && !model_classes(report->model))
        html(page, "The RMSE is in the targets’ own units%s. ",
             report->model->target_count > 1 ? ", over all of them, and R² is their mean" : "");
    html(page, "%s", report->weighted ? "Rows count by their weights, in the figures too." : "");
    html_table_head(page, headings);
    for (int kind = 0; kind < ROW_KINDS; kind++) {
        if (report->scores[kind].rows == 0)
            continue;
        html(page, "<tr><td>%s</td><td>%" PRId64 "</td>", ROW_KIND_NAMES[kind],
             report->scores[kind].rows);
        for (int i = 0; i < count; i++)
            html(page, "<td>%#g</td>", score_of(report, kind, shown[i]));
        html(page, "</tr>\n");
    }
    html_table_close(page);
}

void report_name_target(Page *page, const Report *report) {
    html(page, "The target is “<bdi>");
    html_shortened(page, report->model->targets->name, 36);
    html(page, "</bdi>”. ");
}

void report_legend(Page *page, const Report *report) {
    if (report_kinds(report) < 2)
        return;
    legend_open(page);
    FOR_PLOTTED (report, kind)
        legend_key(page, KEY_LINE, kind, ROW_KIND_NAMES[kind]);
    legend_close(page);
}

static void write_model(Page *page, const Report *report) {
    const Model *model = report->model;
    write_facts(page, report);
    write_scores(page, report);
    html(page, "<p id=\"rows\">");
    for (int i = 0; i < report->remark_count; i++)
        html(page, "%s ", report->remarks[i]);
    html(page, "</p>\n");
    if (model_is_map(model))
        report_map(page, report);
    report_history(page, report);
    if (report->target_count && model_classes(report->model))
        report_classification(page, report);
    else if (report->target_count)
        report_regression(page, report);
    if (report->sensitivities.count)
        report_sensitivities(page, report);
}

static void write_page(Page *page, const Report *report) {
    write_head(page, report);
    if (report->search.count) {
        html(page, "<h2>Candidates</h2>\n");
        report_search(page, report);
        html(page, "<h2>%s</h2>\n",
             report->model->member_count ? "The ensemble" : "The best candidate, refitted");
    }
    write_model(page, report);
    html(page, "<footer>Written by marq %s.</footer>\n</body></html>\n", MARQ_VERSION);
}

marq_status report_write(const Report *report, const char *path, Error *error) {
    Output output;
    TRY(output_open(&output, path, error));
    Page page = {.stream = output.stream};
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    write_page(&page, report);
    uselocale(before);
    freelocale(plain);
    marq_status status = arena_check(&page.arena, error);
    if (status == MARQ_OK)
        status = output_commit(&output, error);
    output_discard(&output);
    arena_free(&page.arena);
    return status;
}
