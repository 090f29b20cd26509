#include "io/checkpoint_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "io/model_layout.h"

#define SEAL_MARK "marq-crc"
enum { MARK_BYTES = 8, SEAL_BYTES = 16, BLOCK_BYTES = 1 << 16, MOST_FIELDS = 1000 };

static void spell_seal(uLong check, char seal[SEAL_BYTES + 1]) {
    (void)snprintf(seal, SEAL_BYTES + 1, SEAL_MARK "%08x", (unsigned)check);
}

marq_status checkpoint_file_write(const FileImage *image, const char *path, Error *error) {
    char seal[SEAL_BYTES + 1];
    spell_seal(crc32_z(0, (const Bytef *)image->bytes, image->size), seal);
    return image_write(image, seal, path, error);
}

/* Returns the file at its start, with the count of bytes before its seal; or NULL if it has none.
 */
static FILE *open_sealed(const char *path, char seal[SEAL_BYTES], int64_t *size) {
    struct stat about;
    FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    *size = fseeko(file, -SEAL_BYTES, SEEK_END) == 0 ? ftello(file) : -1;
    if (*size >= 0 && fread(seal, 1, SEAL_BYTES, file) == SEAL_BYTES &&
        memcmp(seal, SEAL_MARK, MARK_BYTES) == 0 && fseeko(file, 0, SEEK_SET) == 0)
        return file;
    (void)fclose(file);
    return NULL;
}

bool checkpoint_file_is_sealed(const char *path) {
    char seal[SEAL_BYTES];
    int64_t size = 0;
    FILE *file = open_sealed(path, seal, &size);
    if (file)
        (void)fclose(file);
    return file != NULL;
}

void checkpoint_file_remove(const char *path) {
    if (checkpoint_file_is_sealed(path))
        (void)unlink(path);
}

static uLong sum_bytes(FILE *file, int64_t size) {
    Bytef block[BLOCK_BYTES];
    uLong check = 0;
    for (size_t count = 1; size > 0 && count > 0; size -= (int64_t)count) {
        count = fread(block, 1, (size_t)smaller(size, BLOCK_BYTES), file);
        check = crc32_z(check, block, count);
    }
    return check;
}

marq_status checkpoint_file_verify(const char *path, Error *error) {
    char seal[SEAL_BYTES], expected[SEAL_BYTES + 1];
    int64_t size = 0;
    FILE *file = open_sealed(path, seal, &size);
    if (!file)
        return BAD_INPUT(error, "%s is damaged or truncated: its checksum is missing", path);
    spell_seal(sum_bytes(file, size), expected);
    (void)fclose(file);
    return memcmp(seal, expected, SEAL_BYTES) == 0
               ? MARQ_OK
               : BAD_INPUT(error, "%s is damaged: its content does not match its checksum", path);
}

static marq_status read_field(Hdf5 *h5, hsize_t index, Snapshot *state, Error *error) {
    char path[2 * PATH_SIZE] = STATE_GROUP "/", *name = path + strlen(path);
    if (H5Lget_name_by_idx(h5->file, STATE_GROUP, H5_INDEX_NAME, H5_ITER_INC, index, name,
                           PATH_SIZE, H5P_DEFAULT) < 0)
        return hdf5_unreadable(h5, STATE_GROUP, error);
    Array array;
    TRY(hdf5_dataset(h5, path, H5P_DEFAULT, &array, error));
    double *values = snapshot_field(state, name, array.count);
    TRY(arena_check(&state->arena, error));
    return values ? hdf5_read_numbers(h5, &array, H5T_NATIVE_DOUBLE, values, error)
                  : hdf5_unreadable(h5, path, error);
}

static marq_status read_fields(Hdf5 *h5, const char *path, Snapshot *state, Error *error) {
    TRY(hdf5_open(h5, path, error));
    H5G_info_t group;
    if (H5Gget_info_by_name(h5->file, STATE_GROUP, &group, H5P_DEFAULT) < 0 ||
        group.nlinks > MOST_FIELDS)
        return hdf5_unreadable(h5, STATE_GROUP, error);
    int mark = h5->handle_count;
    for (hsize_t i = 0; i < group.nlinks; i++) {
        TRY(read_field(h5, i, state, error));
        hdf5_release(h5, mark);
    }
    const SnapshotField *version = snapshot_find(state, "version");
    if (!version || version->count != 1 || version->values[0] != STATE_VERSION)
        return BAD_INPUT(error, "%s is a checkpoint of a later release: use a newer marq", path);
    return MARQ_OK;
}

marq_status checkpoint_file_read(const char *path, Snapshot *state, Error *error) {
    TRY(checkpoint_file_verify(path, error));
    Hdf5 h5 = {0};
    hdf5_enter(&h5);
    marq_status status = read_fields(&h5, path, state, error);
    hdf5_release(&h5, 0);
    hdf5_leave(&h5);
    state->restoring = true;
    return status;
}
