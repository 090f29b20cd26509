/* Reads NumPy's .npy: a signature, a version, a header that is a Python dictionary, and an array.
 */
#include <string.h>

#include "io/number.h"
#include "io/raw_array.h"

static const char SIGNATURE[] = "\x93NUMPY";

static bool is_npy(const Opening *opening) {
    return strncmp(opening->input.bytes, SIGNATURE, strlen(SIGNATURE)) == 0;
}

/* Where a key's value starts; the end of the header if there is no such key. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : strchr(header, 0);
}

/* As in <f8, |u1 or |b1. */
static bool read_type(const char *type, RawArray *array) {
    if (strlen(type) < 4 || !strchr("<>|", type[0]) || !strchr("fiub", type[1]) ||
        !strchr(type[1] == 'f' ? "248" : "1248", type[2]) || is_digit(type[3]))
        return false;
    array->big_endian = type[0] == '>';
    array->kind = (char)(type[1] == 'b' ? 'u' : type[1]);
    array->size = type[2] - '0';
    return true;
}

/* As in (60000, 28, 28), or Python 2's (5L,). */
static bool read_shape(const char *at, RawArray *array) {
    if (*at++ != '(')
        return false;
    while (is_digit(*at) && array->rank < MAX_RANK) {
        size_t length = leading_digits(at);
        if (!number_parse(at, length, '.', &array->shape[array->rank++]))
            return false;
        at += length + strspn(at + length, "L, ");
    }
    return *at == ')';
}

static marq_status read_header(const char *path, const char *header, RawArray *array,
                               Error *error) {
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    array->column_major = *order == 'T';
    if (!*type || (*order != 'T' && *order != 'F') || !read_shape(value_of(header, "shape"), array))
        return BAD_INPUT(error, "%s: its .npy header is damaged", path);
    if (!read_type(type, array))
        return BAD_INPUT(error,
                         "%s holds records, objects, text or numbers of a kind that marq does not "
                         "read; save an array of integers or floats, or a CSV file",
                         path);
    return MARQ_OK;
}

/* The header's length takes 2 bytes in version 1, and 4 from then on. */
static marq_status find_header(Source *source, const Input *input, RawArray *array, Error *error) {
    const unsigned char *bytes = (const unsigned char *)input->bytes;
    int64_t first = input->size > 6 && bytes[6] == 1 ? 10 : 12, length = 0;
    for (int64_t b = first - 1; b >= 8 && b < (int64_t)input->size; b--)
        length = length << 8 | bytes[b];
    array->start = first + length;
    if (array->start > (int64_t)input->size)
        return BAD_INPUT(error, "%s is truncated within its .npy header", source->path);
    if (bytes[6] > 3)
        return BAD_INPUT(error, "%s is a .npy file of version %d; marq reads 1 to 3", source->path,
                         bytes[6]);
    char *header = TAKE(&source->reader->arena, char, length + 1);
    TRY(arena_check(&source->reader->arena, error));
    return read_header(source->path, memcpy(header, bytes + first, (size_t)length), array, error);
}

/* A table's last column is its target by default, as in text. Images have theirs elsewhere. */
static marq_status open_npy(Source *source, Opening *opening, Error *error) {
    RawArray array = {0};
    TRY(find_header(source, &opening->input, &array, error));
    TRY(raw_array_open(source, &opening->input, &array, error));
    source->description = "a NumPy array";
    source->marks_targets = array.rank > 2;
    source->image = array.rank > 2 && array.kind == 'u' && array.size == 1;
    if (source->marks_targets)
        source_number_columns(source, 0, source->column_count, false);
    return source_settle_names(source, error);
}

const Format NPY_FORMAT = {.recognise = is_npy, .open = open_npy, .read = raw_array_read};
