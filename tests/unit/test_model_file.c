#include <hdf5.h>

#include "files.h"
#include "io/model_file.h"

/* HDF5 1.10 leaks when a checksum is wrong. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libhdf5";
}

static double *numbers(Model *model, int count, double first, double step) {
    double *values = TAKE(&model->arena, double, count);
    for (int i = 0; i < count; i++)
        values[i] = first + step * i;
    return values;
}

/* With 2 hidden neurons this is the model of fixtures/model-v1.h5, which must never change. */
static void make_model(Model *model, int hidden, int iterations) {
    static const char *colours[] = {"", "grün", "red"}, *classes[] = {"a", "b", "c"};
    static Variable inputs[] = {{"größe", 0, 0, NULL}, {"colour", 3, 3, colours}};
    static Variable target = {"class", 1, 3, classes};
    *model = (Model){.named = true,
                     .file_columns = 4,
                     .input_count = 2,
                     .target_count = 1,
                     .inputs = inputs,
                     .targets = &target,
                     .settings = "{\"seed\":7}",
                     .result = "{\"stop\":\"goal\"}",
                     .history_count = iterations};
    Activation activations[] = {{MARQ_TANH, 0.75, 1.5}, {MARQ_SOFTMAX, 1, 1}};
    Error error;
    assert_ok(network_init(&model->network, 2, (int64_t[]){4, hidden, 3}, activations,
                           MARQ_CROSS_ENTROPY, &error),
              error);
    model->weights = numbers(model, model->network.weights, -1, 0.125);
    model->input_scaling = (Scaling){numbers(model, 4, 0.5, -0.25), numbers(model, 4, 2, 1)};
    model->output_scaling = (Scaling){numbers(model, 3, 0, 0), numbers(model, 3, 1, 0)};
    model->fill = numbers(model, 4, 0.25, 0.5);
    model->history = TAKE(&model->arena, marq_iteration, iterations);
    for (int i = 0; i < iterations; i++)
        model->history[i] = (marq_iteration){.iteration = i,
                                             .trials = i + 1,
                                             .inner_iterations = i + 2,
                                             .seconds = i + 3,
                                             .loss = i + 4,
                                             .error = i + 5,
                                             .validation_loss = INFINITY,
                                             .validation_error = i + 6,
                                             .gradient = i + 7,
                                             .damping = i + 8,
                                             .decay = i + 9};
}

/* The model of fixtures/ensemble-v1.h5, which must never change. */
static void make_ensemble(Model *model) {
    make_model(model, 2, 0);
    model->member_count = 2;
    model->members = TAKE(&model->arena, Model, 2);
    model_share_fit(model, &model->members[0]);
    Model *second = &model->members[1];
    Activation activations[] = {{MARQ_RELU, 1, 1}, {MARQ_BIPOLAR, 2, 1}, {MARQ_SOFTMAX, 1, 1}};
    Error error;
    assert_ok(network_init(&second->network, 3, (int64_t[]){4, 3, 1, 3}, activations,
                           MARQ_CROSS_ENTROPY, &error),
              error);
    second->weights = numbers(model, second->network.weights, 2, -0.25);
    second->input_scaling = (Scaling){numbers(model, 4, 1, 1), numbers(model, 4, 0.5, 0.5)};
    second->output_scaling = model->output_scaling;
    second->fill = numbers(model, 4, -1, 0.25);
}

static void assert_same_variables(const Variable *a, const Variable *b, int count) {
    for (int i = 0; i < count; i++) {
        assert_string_equal(a[i].name, b[i].name);
        assert_int_equal(a[i].position, b[i].position);
        assert_int_equal(a[i].category_count, b[i].category_count);
        for (int k = 0; k < a[i].category_count; k++)
            assert_string_equal(a[i].categories[k], b[i].categories[k]);
    }
}

#define assert_same(field, count)                                                                  \
    assert_memory_equal(a->field, b->field, (size_t)(count) * sizeof *a->field)

static void assert_same_fit(const Model *a, const Model *b) {
    assert_true(a->network.depth == b->network.depth && a->network.loss == b->network.loss);
    for (int l = 0; l < a->network.depth; l++) {
        Layer p = a->network.layer[l], q = b->network.layer[l];
        assert_true(p.inputs == q.inputs && p.outputs == q.outputs);
        assert_true(p.activation.kind == q.activation.kind &&
                    p.activation.slope == q.activation.slope &&
                    p.activation.amplitude == q.activation.amplitude);
    }
    assert_same(weights, a->network.weights);
    assert_same(input_scaling.centre, a->network.inputs);
    assert_same(input_scaling.spread, a->network.inputs);
    assert_same(fill, a->network.inputs);
    assert_same(output_scaling.centre, a->network.outputs);
    assert_same(output_scaling.spread, a->network.outputs);
}

static void assert_same_model(const Model *a, const Model *b) {
    assert_same_fit(a, b);
    assert_int_equal(a->member_count, b->member_count);
    for (int m = 0; m < a->member_count; m++)
        assert_same_fit(&a->members[m], &b->members[m]);
    assert_true(a->named == b->named && a->file_columns == b->file_columns);
    assert_true(a->input_count == b->input_count && a->target_count == b->target_count);
    assert_same_variables(a->inputs, b->inputs, a->input_count);
    assert_same_variables(a->targets, b->targets, a->target_count);
    assert_string_equal(a->settings, b->settings);
    assert_string_equal(a->result, b->result);
    assert_int_equal(a->history_count, b->history_count);
    assert_same(history, a->history_count);
}

/* If the file loads at all, it must be the expected model. */
static marq_status load(const char *path, const Model *expected, Error *error) {
    Model model;
    marq_status status = model_file_read(path, &model, error);
    if (status == MARQ_OK && expected)
        assert_same_model(expected, &model);
    arena_free(&model.arena);
    return status;
}

static void save(const char *path, int hidden, int iterations) {
    Model model;
    Error error;
    make_model(&model, hidden, iterations);
    assert_ok(model_file_write(&model, path, &error), error);
    assert_ok(load(path, &model, &error), error);
    arena_free(&model.arena);
}

static void reads_back_what_it_wrote(void **state) {
    save("m.h5", 1, 0);
    save("m.h5", 9000, 9000);
    assert_true(model_file_is_model("m.h5"));
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET), 0);
}

static void opens_a_version_1_file_whole(void **state) {
    Model model;
    Error error;
    make_model(&model, 2, 3);
    assert_ok(load(FIXTURES "/model-v1.h5", &model, &error), error);
    arena_free(&model.arena);
}

/* HDF5's time stamps count seconds. */
static void writes_the_same_bytes_later(void **state) {
    size_t sizes[2];
    save("a.h5", 3000, 3);
    usleep(1100000);
    save("b.h5", 3000, 3);
    char *a = read_bytes("a.h5", &sizes[0]), *b = read_bytes("b.h5", &sizes[1]);
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(a, b, sizes[0]);
    free(a);
    free(b);
}

static void keeps_the_old_model_on_a_full_disk(void **state) {
    Model old, larger;
    Error error;
    save("m.h5", 2, 3);
    make_model(&old, 2, 3);
    make_model(&larger, 5000, 3);
    limit_file_size(100000);
    marq_status status = model_file_write(&larger, "m.h5", &error);
    limit_file_size(RLIM_INFINITY);
    assert_int_equal(status, MARQ_FAILED);
    assert_contains(error.message, "cannot write m.h5");
    assert_ok(load("m.h5", &old, &error), error);
    assert_no_temporary();
    arena_free(&old.arena);
    arena_free(&larger.arena);
}

static void assert_refused(const char *path, const char *cause) {
    Error error;
    assert_int_equal(load(path, NULL, &error), MARQ_BAD_INPUT);
    assert_contains(error.message, cause);
}

static void refuses_what_is_not_a_model(void **state) {
    write_text("data.csv", "x,y\n1,2\n");
    assert_false(model_file_is_model("data.csv"));
    assert_refused("data.csv", "not an HDF5 file");
    assert_refused("absent.h5", "No such file");
    assert_refused(".", "directory");
    H5Fclose(H5Fcreate("other.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    assert_refused("other.h5", "not a marq model");
    save("m.h5", 2, 3);
    assert_true(reads_as("m.h5", (SourceOptions){0}, "ERROR m.h5 is a model*"));
    assert_int_equal(truncate("m.h5", 3000), 0);
    assert_refused("m.h5", "truncated");
}

/* An object to replace: an attribute of `owner`, or a dataset if that is NULL. */
typedef struct {
    const char *owner, *name, *text;
    double values[4];
    hsize_t shape[2];
    const char *cause;
} Edit;

static void apply(const Edit *edit) {
    hid_t file = H5Fopen("m.h5", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t space = H5Screate_simple(!!edit->shape[0] + !!edit->shape[1], edit->shape, NULL);
    hid_t type = H5Tcopy(edit->text ? H5T_C_S1 : H5T_NATIVE_DOUBLE);
    const void *values = edit->text ? (const void *)&edit->text : edit->values;
    if (edit->text)
        H5Tset_size(type, H5T_VARIABLE);
    hid_t owner = H5Gopen2(file, edit->owner ? edit->owner : "/", H5P_DEFAULT), made = 0;
    if (edit->owner) {
        H5Adelete(owner, edit->name);
        made = H5Acreate2(owner, edit->name, type, space, H5P_DEFAULT, H5P_DEFAULT);
        H5Awrite(made, type, values);
    } else {
        H5Ldelete(file, edit->name, H5P_DEFAULT);
        made = H5Dcreate2(file, edit->name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        if (H5Sget_simple_extent_npoints(space) <= 4)
            H5Dwrite(made, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    }
    hid_t handles[] = {made, owner, type, space, file};
    for (int i = 0; i < COUNT(handles); i++)
        assert_true(H5Idec_ref(handles[i]) >= 0);
}

static const Edit EDITS[] = {
    {"/", "version", .values = {3}, .cause = "version 3"},
    {"/", "kind", "tree", .cause = "does not know the kind 'tree'"},
    {"/", "depth", .values = {1e9}, .cause = "'depth' is out of range"},
    {"/", "depth", .values = {3}, .cause = "/layers/3"},
    {"/", "loss", "squared", .cause = "softmax"},
    {"/", "file_columns", .values = {2}, .cause = "positions"},
    {"/layers/1", "activation", "swish", .cause = "'swish'"},
    {"/layers/1", "activation", "\xFF", .cause = "UTF-8"},
    {"/layers/1", "slope", .values = {NAN}, .cause = "slope"},
    {"/layers/1", "slope", "steep", .cause = "does not hold numbers"},
    {NULL, "/layers/1/weights", .shape = {100000, 1000}, .cause = "declares more"},
    {NULL, "/layers/1/weights", .shape = {2, 4}, .cause = "declares more"},
    {NULL, "/layers/1/weights", .shape = {1, 4}, .cause = "'/layers/2/weights' has the wrong"},
    {NULL, "/layers/1/bias", .values = {1, NAN}, .shape = {2}, .cause = "not finite"},
    {NULL, "/layers/1/bias", .shape = {3}, .cause = "wrong shape"},
    {NULL, "/input/spread", .values = {1, 1, 0, 1}, .shape = {4}, .cause = "not positive"},
    {NULL, "/input/category_counts", .values = {1, 2}, .shape = {2}, .cause = "first layer"},
    {NULL, "/input/category_counts", .values = {-1, 4}, .shape = {2}, .cause = "out of range"},
    {NULL, "/output/category_counts", .values = {2}, .shape = {1}, .cause = "wrong shape"},
    {NULL, "/history/loss", .shape = {2}, .cause = "wrong shape"},
    {NULL, "/settings", "seed", .cause = "JSON"},
};

static void checks_every_shape_and_value(void **state) {
    for (int i = 0; i < COUNT(EDITS); i++) {
        save("m.h5", 2, 3);
        apply(&EDITS[i]);
        assert_refused("m.h5", EDITS[i].cause);
    }
}

static void opens_a_version_1_ensemble_whole(void **state) {
    Model model;
    Error error;
    make_ensemble(&model);
    assert_ok(model_file_write(&model, "m.h5", &error), error);
    assert_ok(load("m.h5", &model, &error), error);
    assert_ok(load(FIXTURES "/ensemble-v1.h5", &model, &error), error);
    arena_free(&model.arena);
}

static void checks_every_member(void **state) {
    static const Edit edits[] = {
        {"/", "members", .values = {0}, .cause = "'members' is out of range"},
        {"/", "members", .values = {3}, .cause = "/members/3"},
        {"/members/2", "depth", .values = {4}, .cause = "/members/2/layers/4"},
        {"/members/2/layers/3", "activation", "logistic", .cause = "differs from the first"},
        {NULL, "/members/2/input/fill", .shape = {3}, .cause = "wrong shape"},
        {NULL, "/members/2/output/spread", .shape = {3}, .cause = "not positive"}};
    Model model;
    Error error;
    make_ensemble(&model);
    for (int i = 0; i < COUNT(edits); i++) {
        assert_ok(model_file_write(&model, "m.h5", &error), error);
        apply(&edits[i]);
        assert_refused("m.h5", edits[i].cause);
    }
    arena_free(&model.arena);
}

/* Valid HDF5 with arbitrary content reaches the loader's own checks. */
static void survives_random_edits(void **state) {
    static const double VALUES[] = {0, 1, 2, 3, 4, -1, 0.5, 1e6, 3e9, 1e300, NAN};
    for (int round = 0; round < rounds(150); round++) {
        Dice dice = {.seed = (uint64_t)round};
        save("m.h5", 1 + roll(&dice, 2), 3);
        for (int edits = 1 + roll(&dice, 2); edits > 0; edits--) {
            Edit edit = EDITS[roll(&dice, COUNT(EDITS))];
            edit.text = NULL;
            for (int i = 0; i < 4; i++)
                edit.values[i] = VALUES[roll(&dice, COUNT(VALUES))];
            if (roll(&dice, 2)) {
                edit.shape[0] = (hsize_t)roll(&dice, 5);
                edit.shape[1] = edit.shape[0] ? (hsize_t)roll(&dice, 5 / (int)edit.shape[0]) : 0;
            }
            apply(&edit);
        }
        Error error;
        assert_int_not_equal(load("m.h5", NULL, &error), MARQ_FAILED);
    }
}

static void never_loads_a_damaged_file_as_another_model(void **state) {
    for (int hidden = 2; hidden <= 2000; hidden *= 1000) {
        Model model;
        size_t size = 0;
        int refused = 0;
        make_model(&model, hidden, 3);
        save("m.h5", hidden, 3);
        char *bytes = read_bytes("m.h5", &size);
        for (int round = 0; round < rounds(150); round++) {
            Dice dice = {.seed = (uint64_t)round};
            int at = roll(&dice, round % 2 || size < 12000 ? (int)size : 12000);
            char before = bytes[at];
            bytes[at] = (char)(before ^ (1 + roll(&dice, 255)));
            write_bytes("damaged.h5", bytes, size);
            bytes[at] = before;
            Error error;
            marq_status status = load("damaged.h5", &model, &error);
            assert_int_not_equal(status, MARQ_FAILED);
            refused += status == MARQ_BAD_INPUT;
        }
        assert_true(refused > rounds(75));
        free(bytes);
        arena_free(&model.arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_back_what_it_wrote),
        cmocka_unit_test(opens_a_version_1_file_whole),
        cmocka_unit_test(writes_the_same_bytes_later),
        cmocka_unit_test(keeps_the_old_model_on_a_full_disk),
        cmocka_unit_test(refuses_what_is_not_a_model),
        cmocka_unit_test(checks_every_shape_and_value),
        cmocka_unit_test(opens_a_version_1_ensemble_whole),
        cmocka_unit_test(checks_every_member),
        cmocka_unit_test(survives_random_edits),
        cmocka_unit_test(never_loads_a_damaged_file_as_another_model)};
    return RUN_IN_SCRATCH(tests);
}
