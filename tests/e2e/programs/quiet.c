/* Makes the library succeed and fail in many ways, and then prints one line. */
#include <marq.h>
#include <signal.h>
#include <stdio.h>

/* Damaged files make HDF5 want to print its stack of errors. Returns how many were refused. */
static int read_damaged(marq_context *context, const char *whole) {
    static char bytes[1 << 18];
    FILE *file = fopen(whole, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    int refused = fclose(file);
    for (size_t cut = 1; cut < 8; cut++) {
        marq_model *model = NULL;
        file = fopen("damaged.h5", "wb");
        for (size_t i = 0; i < size; i++)
            (void)fputc(i < size * cut / 8 ? bytes[i] : ~bytes[i], file);
        (void)fclose(file);
        refused += marq_load(context, "damaged.h5", &model) != MARQ_OK;
        refused += marq_convert(context, &(marq_data){.path = "damaged.h5"}, NULL, "copy.h5") != 0;
        (void)marq_inspect(context, "damaged.h5", NULL);
    }
    return refused;
}

static bool refuses_to_replace(marq_context *context, const char *model_path,
                               const char *data_path) {
    marq_settings settings = marq_defaults();
    marq_data data = {.path = data_path};
    marq_model *model = NULL, *none = NULL;
    settings.checkpoint = data_path;
    settings.overwrite = 1;
    bool refused = marq_load(context, model_path, &model) == MARQ_OK &&
                   marq_predict_file(context, model, &data, NULL, data_path) &&
                   marq_export(context, model, "c", NULL, NULL, model_path) &&
                   marq_convert(context, &data, NULL, data_path) &&
                   marq_train(context, &data, &settings, &none, NULL);
    marq_free(model);
    return refused;
}

static bool do_everything(marq_context *context) {
    marq_settings settings = marq_defaults();
    marq_data text = {.path = "data.csv"}, binary = {.path = "data.h5"};
    marq_model *model = NULL, *som = NULL, *none = NULL;
    settings.example_rows = 100;
    settings.iterations = 3;
    settings.hidden = "3";
    bool failed =
        marq_example(context, "blobs", &settings, "data.csv") ||
        marq_convert(context, &text, NULL, "data.h5") || marq_inspect(context, "data.h5", NULL) ||
        marq_search(context, &text, &settings, NULL, NULL) ||
        marq_som(context, &text, NULL, &som, NULL) ||
        marq_train(context, &binary, &settings, &model, NULL) ||
        marq_save(context, model, "model.h5") || marq_evaluate(context, model, &text, NULL, NULL) ||
        marq_predict_file(context, model, &text, NULL, "copy.h5") ||
        marq_export(context, model, "c", NULL, NULL, "/dev/null") ||
        !refuses_to_replace(context, "model.h5", "data.h5") ||
        !marq_save(context, model, "/dev/full") || !marq_load(context, "absent.h5", &none) ||
        !marq_load(context, "data.csv", &none) || read_damaged(context, "model.h5") != 14 ||
        read_damaged(context, "data.h5") < 7;
    marq_free(model);
    marq_free(som);
    return !failed;
}

static bool same_handlers(const struct sigaction *before) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        if (now.sa_handler != before[number].sa_handler)
            return false;
    }
    return true;
}

int main(void) {
    static struct sigaction before[NSIG];
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    marq_context *context = NULL;
    bool done = marq_open(&context, false) == MARQ_OK && do_everything(context);
    printf("%s, and %s\n", done ? "done" : marq_message(context),
           same_handlers(before) ? "no handler changed" : "a handler changed");
    marq_close(context);
    return 0;
}
