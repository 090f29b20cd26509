/* The parts of a report's page, which report_page.c puts in order. */
#ifndef MARQ_IO_REPORT_PARTS_H
#define MARQ_IO_REPORT_PARTS_H

#include "io/plot.h"
#include "io/report.h"

extern const char *const ROW_KIND_NAMES[ROW_KINDS];

static inline int report_kinds(const Report *report) {
    int count = 0;
    FOR_PLOTTED (report, kind)
        count++;
    return count;
}

/* A sentence that names the model's one target. */
void report_name_target(Page *page, const Report *report);
/* A legend of the kinds of rows that are plotted, if there are several. */
void report_legend(Page *page, const Report *report);

void report_history(Page *page, const Report *report);
/* These four need rows. */
void report_confusion(Page *page, const Report *report);
void report_regression(Page *page, const Report *report);
void report_classification(Page *page, const Report *report);
void report_sensitivities(Page *page, const Report *report);
void report_search(Page *page, const Report *report);
void report_map(Page *page, const Report *report);

#endif
