/* A report's figure and table of a search's candidates. */
#include <stdlib.h>
#include <string.h>

#include "io/report_parts.h"

enum { MOST_MARKS = 200, TABLE_ROWS = 12, NAME_SIZE = 256 };

/* Candidates that differ only in their size are a family. */
typedef struct {
    const SearchFigures *search;
    const SearchEntry **shown; /* by rising size */
    int count;
    bool thinned;
    const SearchEntry *founders[PLOT_STYLES]; /* the first of each family */
    int families;                             /* 0 if there are too many to tell apart */
} Chart;

static bool related(const SearchFigures *search, const SearchEntry *a, const SearchEntry *b) {
    for (int i = 1; i < search->option_count; i++)
        if (strcmp(a->options[i], b->options[i]) != 0)
            return false;
    return true;
}

static int family_of(const Chart *chart, const SearchEntry *entry) {
    int family = 0;
    while (family < chart->families && !related(chart->search, chart->founders[family], entry))
        family++;
    return family;
}

static void find_families(Chart *chart) {
    for (int i = 0; i < chart->count; i++) {
        if (family_of(chart, chart->shown[i]) < chart->families)
            continue;
        if (chart->families == PLOT_STYLES) {
            chart->families = 0;
            return;
        }
        chart->founders[chart->families++] = chart->shown[i];
    }
}

static int by_size(const void *left, const void *right) {
    const SearchEntry *a = *(const SearchEntry *const *)left;
    const SearchEntry *b = *(const SearchEntry *const *)right;
    return a->weights != b->weights ? (a->weights > b->weights ? 1 : -1) : (a > b) - (a < b);
}

static Axis size_axis(const SearchFigures *search) {
    Range range = EMPTY_RANGE;
    for (int i = 0; i < search->count; i++)
        range_add(&range, search->entries[i].weights);
    double margin = fmax(1, (range.high - range.low) / 25);
    if (range.high < 20 * range.low)
        return axis_whole((Range){fmax(0, range.low - margin), range.high + margin}, 8);
    return axis_wide(range, 8, 1);
}

/* Of too many, the best of each narrow band of sizes. */
static void choose_shown(Chart *chart, const Axis *sizes) {
    const SearchFigures *search = chart->search;
    bool taken[MOST_MARKS] = {0};
    chart->thinned = search->count > MOST_MARKS;
    for (int i = 0; i < search->count; i++) {
        const SearchEntry *entry = &search->entries[i];
        int band = axis_bin(sizes, MOST_MARKS / 2, entry->weights);
        if (band < 0 || !isfinite(entry->held_out[0]) ||
            (chart->thinned && taken[band] && i != search->smallest))
            continue;
        taken[band] = true;
        chart->shown[chart->count++] = entry;
    }
    qsort((void *)chart->shown, (size_t)chart->count, sizeof(const SearchEntry *), by_size);
}

static const double *figure_of(const SearchEntry *entry, bool second) {
    return second ? entry->second : entry->held_out;
}

static Axis error_axis(const Chart *chart, bool second) {
    Range range = EMPTY_RANGE, means = EMPTY_RANGE;
    for (int i = 0; i < chart->count; i++) {
        const double *figure = figure_of(chart->shown[i], second);
        range_add(&means, figure[0]);
        range_add(&means, second ? NAN : chart->shown[i]->train[0]);
        range_add(&range, fmax(0, figure[0] - figure[1]));
        range_add(&range, figure[0] + figure[1]);
    }
    range_join(&range, means);
    if (means.low > 0 && means.high > 10 * means.low)
        range.low = fmax(range.low, means.low / 2);
    if (range.low > 0 && range.high > 10 * range.low)
        return axis_wide(range, 6, 1);
    double margin = range.high / 12 - range.low / 12;
    return axis_exact((Range){fmax(0, range.low - margin), range.high + margin}, 7);
}

/* A line through a family's complete candidates, unless some have one size. */
static void join_family(const Plot *plot, const Chart *chart, int family, bool second) {
    double x[MOST_MARKS], y[MOST_MARKS];
    int count = 0;
    for (int i = 0; i < chart->count; i++) {
        const SearchEntry *entry = chart->shown[i];
        if (family_of(chart, entry) != family || !entry->complete)
            continue;
        if (count && x[count - 1] == entry->weights)
            return;
        x[count] = entry->weights;
        y[count++] = figure_of(entry, second)[0];
    }
    plot_line(plot, (Points){x, y, count}, family);
}

static void draw_entry(const Plot *plot, const Chart *chart, const SearchEntry *entry,
                       bool second) {
    const double *figure = figure_of(entry, second);
    int style = family_of(chart, entry);
    html(plot->page, entry->complete ? "<g>" : "<g opacity=\"0.35\">");
    double x = plot_x(plot, entry->weights);
    double low = plot_y(plot, fmax(figure[0] - figure[1], plot->y.low));
    double high = plot_y(plot, fmin(figure[0] + figure[1], plot->y.high));
    if (isfinite(figure[1]))
        html(plot->page, "<path class=\"spread\" d=\"M%f %fm-4 0h8m-4 0V%fm-4 0h8\"/>", x, low,
             high);
    if (!second)
        plot_mark(plot, entry->weights, entry->train[0], style, true);
    plot_mark(plot, entry->weights, figure[0], style, false);
    html(plot->page, "</g>\n");
}

/* The name goes above the axes, where no mark can be. */
static void point_out(const Plot *plot, const SearchEntry *entry, const char *name,
                      bool leftwards) {
    double x = plot_x(plot, entry->weights), y = plot_y(plot, entry->held_out[0]);
    if (isfinite(x + y))
        html(plot->page,
             "<circle class=\"ring\" cx=\"%f\" cy=\"%f\" r=\"7\"/><path class=\"guide\" d=\"M%f "
             "%fV0\"/>"
             "<text class=\"%s\" x=\"%f\" y=\"7\">%s</text>\n",
             x, y, x, y - 7, leftwards ? "end" : "start", x + (leftwards ? -4 : 4), name);
}

static void draw_chart(Page *page, const Chart *chart, Plot plot, bool second) {
    const SearchFigures *search = chart->search;
    plot.y = error_axis(chart, second);
    plot_open(&plot);
    html(page, "<g class=\"families\">");
    for (int family = 0; family < chart->families; family++)
        join_family(&plot, chart, family, second);
    for (int i = 0; i < chart->count; i++)
        draw_entry(&plot, chart, chart->shown[i], second);
    html(page, "</g>");
    if (!second)
        point_out(&plot, search->entries, "best", false);
    if (!second && search->smallest)
        point_out(&plot, &search->entries[search->smallest], "smallest", true);
    panel_close(page);
}

static void name_family(const SearchFigures *search, const SearchEntry *entry, char *name) {
    int used = 0;
    *name = '\0';
    for (int i = 1; i < search->option_count && used < NAME_SIZE; i++)
        if (*entry->options[i])
            used += snprintf(name + used, (size_t)(NAME_SIZE - used), "%s%s %s", used ? ", " : "",
                             search->option_names[i], entry->options[i]);
}

static void write_legend(Page *page, const Chart *chart) {
    legend_open(page);
    for (int family = 0; chart->families > 1 && family < chart->families; family++) {
        char name[NAME_SIZE];
        name_family(chart->search, chart->founders[family], name);
        legend_key(page, KEY_MARK, family, name);
    }
    if (chart->families <= 1) {
        legend_key(page, KEY_MARK, 0, "Held-out rows");
        legend_key(page, KEY_HOLLOW, 0, "Training rows");
    }
    legend_close(page);
}

static void write_caption(Page *page, const Chart *chart) {
    const SearchFigures *search = chart->search;
    int dropped = 0, failed = 0;
    for (const SearchEntry *at = search->entries; at < search->entries + search->count; at++) {
        failed += !isfinite(at->held_out[0]);
        dropped += isfinite(at->held_out[0]) && !at->complete;
    }
    figure_caption(page, "Held-out error against size");
    html(page,
         "Filled marks are means over %d folds, with bars of one standard deviation each way. "
         "Hollow marks are the training error.",
         search->folds);
    if (search->smallest)
        html(page, " “Smallest” has the fewest weights within one standard error of the best.");
    if (dropped)
        html(page, " Faint candidates were dropped after fewer iterations.");
    if (chart->thinned)
        html(page, " Of %g candidates, only the best in each narrow band of sizes is drawn.",
             (double)search->count);
    if (failed)
        html(page, " Candidates that failed, and are left out: %d.", failed);
}

static const char *error_name(const Report *report) {
    if (model_is_map(report->model))
        return "Quantisation error";
    return model_classes(report->model) ? "Share misclassified" : "RMSE";
}

static void write_chart(Page *page, const Report *report) {
    const SearchEntry *shown[MOST_MARKS];
    Chart chart = {&report->search, .shown = shown};
    bool maps = model_is_map(report->model);
    Plot plot = {page,
                 maps ? PAGE_WIDTH / 2 : PAGE_WIDTH,
                 290,
                 NULL,
                 maps ? "Nodes × inputs" : "Weights",
                 error_name(report),
                 .x = size_axis(chart.search)};
    choose_shown(&chart, &plot.x);
    find_families(&chart);
    figure_open(page, "search");
    write_legend(page, &chart);
    draw_chart(page, &chart, plot, false);
    plot.y_name = "Topographic error";
    if (maps)
        draw_chart(page, &chart, plot, true);
    write_caption(page, &chart);
    figure_close(page);
}

static void write_row(Page *page, const SearchFigures *search, int place, bool maps) {
    const SearchEntry *entry = &search->entries[place];
    const char *remark = place && place == search->smallest ? " (smallest)" : "";
    html(page, entry->complete ? "<tr><td>%d%s</td>" : "<tr><td>%d (%s)</td>", place + 1,
         entry->complete ? remark : entry->status);
    for (int i = 0; i < search->option_count; i++)
        html(page, "<td class=\"text\">%s</td>", entry->options[i]);
    html(page, "<td>%g</td><td>%#g</td><td>%#g</td><td>%#g</td>", entry->weights, entry->train[0],
         entry->held_out[0], entry->held_out[1]);
    if (maps)
        html(page, "<td>%#g</td>", entry->second[0]);
    html(page, "</tr>\n");
}

static void write_table(Page *page, const Report *report) {
    const SearchFigures *search = &report->search;
    bool maps = model_is_map(report->model);
    const char *last[] = {"Weights", "Training", "Held-out", "± s.d.", maps ? "Topographic" : NULL,
                          NULL};
    const char **headings = TAKE(&page->arena, const char *, 1 + search->option_count + 6);
    if (!headings)
        return;
    headings[0] = "Rank";
    memcpy(mempcpy((void *)(headings + 1), (const void *)search->option_names,
                   search->option_count * sizeof *headings),
           (const void *)last, sizeof last);
    html_table_open(page, "ranking", "Ranking");
    html(page, "%s, as a mean over the folds.", error_name(report));
    if (search->count > TABLE_ROWS)
        html(page, " results.csv has all %g candidates.", (double)search->count);
    html_table_head(page, headings);
    for (int place = 0; place < search->count; place++)
        if (place < TABLE_ROWS || place == search->smallest)
            write_row(page, search, place, maps);
    html_table_close(page);
}

void report_search(Page *page, const Report *report) {
    write_chart(page, report);
    write_table(page, report);
}
