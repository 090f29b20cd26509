/* Runs the exported model `net` on rows.bin, as driver.F90 does; exports.py has the layout. */
#include <stdio.h>
#include <string.h>

#include "net.h"

static void put_name(const char *name) {
    printf("%s%c", name ? name : "", 0);
}

static void put_names(int count, char **categories) {
    for (int i = 0; i <= NET_INPUTS; i++)
        put_name(net_input_name(i));
    for (int k = 0; k <= NET_VALUES; k++)
        put_name(net_value_name(k));
#ifdef CLASSES
    for (int k = 0; k <= NET_VALUES; k++)
        put_name(net_class_name(k));
#endif
#ifdef CATEGORIES
    for (int c = 0; c < count; c++)
        printf("%d%c", net_category(0, categories[c]), 0);
#endif
    (void)count, (void)categories;
}

int main(int argc, char **argv) {
    static REAL inputs[NET_INPUTS], work[NET_WORK];
    static struct {
        REAL status, class, values[3][NET_VALUES], deviations[NET_VALUES];
        REAL jacobian[NET_VALUES * NET_INPUTS];
    } row;
    FILE *rows = fopen("rows.bin", "rb"), *results = fopen("results.bin", "wb");
    while (fread(inputs, sizeof inputs, 1, rows)) {
        memset(&row, 0x55, sizeof row);
        int status = net_predict(inputs, row.values[0]);
        status += net_jacobian(inputs, row.values[1], row.jacobian);
        status += net_evaluate(inputs, row.values[2], row.deviations, NULL, work);
#ifdef ENSEMBLE
        net_deviations(inputs, row.values[2], row.deviations);
#endif
#ifdef CLASSES
        row.class = (REAL)net_class(row.values[0]);
#endif
        row.status = (REAL)status / 3;
        fwrite(&row, sizeof row, 1, results);
    }
    put_names(argc - 1, argv + 1);
    return fclose(rows) || fclose(results);
}
