#include "edits.h"

#include <math.h>
#include <string.h>

#include "io/hdf5_file.h"

enum { MOST_ITEMS = 256, NAME_SIZE = 64, MOST_VALUES = 4096, MOST_BYTES = 1 << 17, MOST_EDITS = 6 };
#define ANY(list, byte) (list)[(byte) % (sizeof(list) / sizeof *(list))]

typedef struct {
    uint8_t item, action, rank, lengths[2], type, place, value;
} Edit;

typedef struct {
    char object[NAME_SIZE], attribute[NAME_SIZE]; /* the second is empty for the object itself */
} Item;

typedef struct {
    Hdf5 h5;
    Arena arena;
    Item items[MOST_ITEMS];
    int count;
    const char *visited;
} Editor;

static herr_t add_item(hid_t owner, const char *name, const H5A_info_t *about, void *user) {
    (void)owner, (void)about;
    Editor *editor = user;
    REQUIRE(editor->count < MOST_ITEMS);
    Item *item = &editor->items[editor->count++];
    (void)snprintf(item->object, NAME_SIZE, "%s", editor->visited);
    (void)snprintf(item->attribute, NAME_SIZE, "%s", name);
    return 0;
}

static herr_t add_object(hid_t file, const char *path, const H5L_info_t *about, void *user) {
    (void)about;
    ((Editor *)user)->visited = path;
    (void)add_item(file, "", NULL, user);
    return H5Aiterate_by_name(file, path, H5_INDEX_NAME, H5_ITER_INC, NULL, add_item, user,
                              H5P_DEFAULT);
}

/* An item as numbers, or else as texts. */
typedef struct {
    Array array;
    double numbers[MOST_VALUES];
    const char *texts[MOST_VALUES];
    bool is_text;
} Content;

static void read_content(Editor *editor, hid_t owner, const Item *item, Content *content) {
    Hdf5 *h5 = &editor->h5;
    Array *array = &content->array;
    const char **texts = NULL;
    Error error;
    marq_status status = *item->attribute
                             ? hdf5_attribute(h5, owner, item->attribute, array, &error)
                             : hdf5_dataset(h5, item->object, H5P_DEFAULT, array, &error);
    if (status == MARQ_OK && array->count <= MOST_VALUES &&
        hdf5_read_numbers(h5, array, H5T_NATIVE_DOUBLE, content->numbers, &error) != MARQ_OK)
        content->is_text = hdf5_read_texts(h5, array, &editor->arena, &texts, &error) == MARQ_OK;
    for (int i = 0; i < MOST_VALUES; i++)
        content->texts[i] = texts && content->is_text && i < array->count ? texts[i] : "a";
    array->rank = status == MARQ_OK ? array->rank : 0;
}

/* Returns the count of values. */
static int64_t change_content(Content *content, Edit edit) {
    static const double NUMBERS[] = {0,   1,   2,       3,          4,     5,   7,       -1,
                                     0.5, 1e5, 1 << 24, 2147483647, 1e300, NAN, INFINITY};
    static const char *const TEXTS[] = {
        "",        "a",    "{",       "\xFF",          "map",       "network",  "ensemble",
        "softmax", "relu", "squared", "cross-entropy", "hexagonal", "toroidal", "NA"};
    Array *array = &content->array;
    int64_t count = 1;
    array->rank = edit.action & 2 ? edit.rank % 4 : array->rank;
    for (int i = 0; i < array->rank; i++) {
        array->shape[i] = edit.action & (4 << i % 2) ? edit.lengths[i % 2] % 13 : array->shape[i];
        count *= (int64_t)array->shape[i];
    }
    content->is_text ^= edit.action >> 4 == 15;
    content->numbers[edit.place % (count + 1)] = ANY(NUMBERS, edit.value);
    content->texts[edit.place % (count + 1)] = ANY(TEXTS, edit.value);
    return count;
}

static void write_content(Editor *editor, hid_t owner, const Item *item, const Content *content,
                          int64_t count, uint8_t choice) {
    Hdf5 *h5 = &editor->h5;
    const hid_t types[] = {H5T_IEEE_F64LE, H5T_IEEE_F32BE, H5T_STD_U8LE, H5T_STD_I64LE};
    PackedTexts packed = hdf5_pack_texts(h5, &editor->arena, content->texts, count);
    hid_t stored = content->is_text ? packed.type : ANY(types, choice);
    hid_t given = content->is_text ? packed.type : H5T_NATIVE_DOUBLE;
    const void *values = content->is_text ? (void *)packed.bytes : content->numbers;
    hid_t space = hdf5_keep(h5, H5Screate_simple(content->array.rank, content->array.shape, NULL));
    if (*item->attribute)
        H5Awrite(hdf5_keep(h5, H5Acreate2(owner, item->attribute, stored, space, 0, 0)), given,
                 values);
    else
        H5Dwrite(hdf5_keep(h5, H5Dcreate2(h5->file, item->object, stored, space, 0, 0, 0)), given,
                 H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
}

static void apply(Editor *editor, Edit edit) {
    Hdf5 *h5 = &editor->h5;
    const Item *item = &editor->items[edit.item % editor->count];
    Content *content = TAKE(&editor->arena, Content, 1);
    hid_t owner = hdf5_keep(h5, H5Oopen(h5->file, item->object, H5P_DEFAULT));
    int mark = h5->handle_count;
    read_content(editor, owner, item, content);
    hdf5_release(h5, mark);
    int64_t count = change_content(content, edit);
    if (*item->attribute)
        H5Adelete(owner, item->attribute);
    else
        H5Ldelete(h5->file, item->object, H5P_DEFAULT);
    if (edit.action != 0 && count <= MOST_VALUES)
        write_content(editor, owner, item, content, count, edit.type);
    hdf5_release(h5, 1);
}

static const char *scratch_copy(const char *path) {
    static char bytes[MOST_BYTES];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    REQUIRE(size < sizeof bytes && fclose(file) == 0);
    return scratch_file(bytes, size);
}

const char *edited_file(const char *const *files, int count, const uint8_t *data, size_t size) {
    const char *path = scratch_copy(files[size ? *data % count : 0]);
    Editor editor = {.h5.path = path};
    Hdf5 *h5 = &editor.h5;
    hdf5_enter(h5);
    h5->file = hdf5_keep(h5, H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT));
    REQUIRE(add_object(h5->file, "/", NULL, &editor) == 0 &&
            H5Lvisit(h5->file, H5_INDEX_NAME, H5_ITER_INC, add_object, &editor) == 0);
    for (size_t i = 0; i < MOST_EDITS && (i + 1) * sizeof(Edit) < size; i++)
        apply(&editor, *(const Edit *)(data + 1 + i * sizeof(Edit)));
    hdf5_release(h5, 0);
    hdf5_leave(h5);
    arena_free(&editor.arena);
    return path;
}
