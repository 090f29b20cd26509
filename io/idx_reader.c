/* Reads IDX, the format of MNIST: two zero bytes, a type, a rank, the shape and the numbers, all
 * big-endian. */
#include "io/raw_array.h"

enum { LAST_TYPE = 0x0E };

static const struct {
    char kind;
    int size;
} TYPES[LAST_TYPE + 1] = {[0x08] = {'u', 1}, [0x09] = {'i', 1}, [0x0B] = {'i', 2},
                          [0x0C] = {'i', 4}, [0x0D] = {'f', 4}, [0x0E] = {'f', 8}};

static bool is_idx(const Opening *opening) {
    const unsigned char *bytes = (const unsigned char *)opening->input.bytes;
    return opening->input.size >= 4 && !bytes[0] && !bytes[1] && bytes[2] <= LAST_TYPE &&
           TYPES[bytes[2]].size && bytes[3] > 0 && bytes[3] <= MAX_RANK;
}

static marq_status open_idx(Source *source, Opening *opening, Error *error) {
    const unsigned char *bytes = (const unsigned char *)opening->input.bytes;
    RawArray array = {TYPES[bytes[2]].kind, TYPES[bytes[2]].size, .big_endian = true,
                      .rank = bytes[3], .start = 4 + 4 * bytes[3]};
    if ((int64_t)opening->input.size < array.start)
        return BAD_INPUT(error, "%s is truncated within its IDX header", source->path);
    for (int b = 4; b < array.start; b++)
        array.shape[b / 4 - 1] = 256 * array.shape[b / 4 - 1] + bytes[b];
    TRY(raw_array_open(source, &opening->input, &array, error));
    source->description = array.rank == 1 ? "an IDX label file" : "an IDX file";
    source->marks_targets = true;
    source->image = array.rank > 2;
    source->named = array.rank == 1;
    if (array.rank == 1)
        *source->columns = (Column){"label", .is_target = true, .classes = array.kind != 'f'};
    else
        source_number_columns(source, 0, source->column_count, false);
    return MARQ_OK;
}

const Format IDX_FORMAT = {.recognise = is_idx, .open = open_idx, .read = raw_array_read};
