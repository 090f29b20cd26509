/* The command never sets a locale, but a program that calls the library may. */
#include <locale.h>

#include "files.h"
#include "marq.h"

#define assert_done(call)                                                                          \
    do {                                                                                           \
        if ((call) != MARQ_OK)                                                                     \
            fail_msg("%s", marq_message(context));                                                 \
    } while (0)

static const char GERMAN[] = "de_DE.UTF-8";
static const marq_data DATA = {.path = "data.csv"};

static void write_file(marq_context *context, const char *from, const char *path) {
    marq_settings settings = marq_defaults();
    settings.device = MARQ_DEVICE_CPU;
    marq_model *model = NULL;
    assert_done(marq_load(context, from, &model));
    if (strstr(path, ".csv"))
        assert_done(marq_predict_file(context, model, &DATA, &settings, path));
    else if (strstr(path, ".html"))
        assert_done(marq_report(context, model, &DATA, &settings, path));
    else
        assert_done(marq_export(context, model, NULL, NULL, &settings, path));
    marq_free(model);
}

static void assert_same_in_german(marq_context *context, const char *from, const char *path) {
    size_t plain_size = 0, german_size = 0;
    write_file(context, from, path);
    char *plain = read_bytes(path, &plain_size);
    assert_non_null(setlocale(LC_ALL, GERMAN));
    write_file(context, from, path);
    assert_string_equal(localeconv()->decimal_point, ",");
    assert_non_null(setlocale(LC_ALL, "C"));
    char *german = read_bytes(path, &german_size);
    if (german_size != plain_size || memcmp(german, plain, plain_size) != 0)
        fail_msg("%s of %s follows the locale", path, from);
    free(plain);
    free(german);
}

/* The folder "study", with an ensemble, and "map.h5". */
static void make_models(marq_context *context, const char *example) {
    marq_settings settings = marq_defaults();
    settings.example_rows = 60;
    settings.device = MARQ_DEVICE_CPU;
    settings.threads = 1;
    settings.iterations = 3;
    assert_done(marq_example(context, example, &settings, DATA.path));
    marq_settings search = settings;
    search.hidden = "2:3";
    search.folds = search.ensemble = 2;
    assert_done(marq_vary(context, &search, "damping", "0.5"));
    assert_done(marq_vary(context, &search, "damping", "2.5"));
    assert_done(marq_search(context, &DATA, &search, "study", NULL));
    marq_model *map = NULL;
    settings.checkpoint = "map.h5";
    settings.radius = 1.5;
    assert_done(marq_som(context, &DATA, &settings, &map, NULL));
    marq_free(map);
}

static void check_example(const char *example) {
    static const char *const NETWORK_FILES[] = {"m.csv", "m.html", "m.c", "m.h", "m.f90", "m.onnx"};
    static const char *const MAP_FILES[] = {"m.csv", "m.html", "m.wts", "m.umx", "m.bm"};
    if (!setlocale(LC_ALL, GERMAN))
        skip();
    marq_context *context = NULL;
    assert_done(marq_open(&context, true));
    assert_int_equal(mkdir(example, S_IRWXU) || chdir(example), 0);
    make_models(context, example);
    assert_non_null(setlocale(LC_ALL, "C"));
    for (int i = 0; i < COUNT(NETWORK_FILES); i++) {
        assert_same_in_german(context, "study", NETWORK_FILES[i]);
        assert_same_in_german(context, "study/ensemble.h5", NETWORK_FILES[i]);
    }
    for (int i = 0; i < COUNT(MAP_FILES); i++)
        assert_same_in_german(context, "map.h5", MAP_FILES[i]);
    assert_int_equal(chdir(".."), 0);
    marq_close(context);
}

static void files_ignore_a_german_locale(void **state) {
    check_example("friedman");
    check_example("spirals");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(files_ignore_a_german_locale)};
    return RUN_IN_SCRATCH(tests);
}
