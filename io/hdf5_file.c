#include "io/hdf5_file.h"

#include <errno.h>
#include <string.h>

#include "io/lzf.h"
#include "io/words.h"

/* Deflate packs by about 1000 at best, but filters can be stacked. */
static const double MAX_PACKING = 1e5;

void hdf5_enter(Hdf5 *h5) {
    H5Eget_auto2(H5E_DEFAULT, &h5->printer, &h5->printer_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

/* HDF5 1.10 leaks on a damaged file, and complains of that at exit if its own printer, which
 * is the one without data, is on. So after a failure that one stays off. */
void hdf5_leave(Hdf5 *h5) {
    if (!h5->failed || h5->printer_data)
        H5Eset_auto2(H5E_DEFAULT, h5->printer, h5->printer_data);
}

hid_t hdf5_keep(Hdf5 *h5, hid_t handle) {
    if (handle >= 0 && h5->handle_count < MAX_HANDLES)
        return h5->handles[h5->handle_count++] = handle;
    if (handle >= 0)
        H5Idec_ref(handle);
    h5->failed = true;
    return H5I_INVALID_HID;
}

void hdf5_release(Hdf5 *h5, int mark) {
    while (h5->handle_count > mark)
        h5->failed |= H5Idec_ref(h5->handles[--h5->handle_count]) < 0;
}

/* Locks fail on NFS and Lustre, and a file that is replaced whole needs none. */
static hid_t unlocked_access(Hdf5 *h5) {
    hid_t access = hdf5_keep(h5, H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    H5Pset_file_locking(access, false, true);
#endif
    return access;
}

hid_t hdf5_writing_access(Hdf5 *h5) {
    hid_t access = unlocked_access(h5);
#if H5_VERSION_GE(1, 10, 2)
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
#endif
    return access;
}

hid_t hdf5_creation(Hdf5 *h5, hid_t class_id) {
    hid_t creation = hdf5_keep(h5, H5Pcreate(class_id));
    H5Pset_obj_track_times(creation, false);
    return creation;
}

bool hdf5_has_signature(const char *bytes, size_t size) {
    static const char SIGNATURE[8] = {'\x89', 'H', 'D', 'F', '\r', '\n', '\x1a', '\n'};
    for (size_t at = 0; at + sizeof SIGNATURE <= size; at = at ? 2 * at : 512)
        if (memcmp(bytes + at, SIGNATURE, sizeof SIGNATURE) == 0)
            return true;
    return false;
}

static herr_t find_cause(unsigned depth, const H5E_error2_t *entry, void *cause) {
    (void)depth;
    if (entry->min_num == H5E_TRUNCATED)
        *(const char **)cause = "is truncated: it is shorter than its HDF5 header says";
    else if (entry->min_num == H5E_NOTHDF5)
        *(const char **)cause = "is not an HDF5 file";
    else if (entry->desc && strstr(entry->desc, "unable to lock"))
        *(const char **)cause = "cannot be locked: set HDF5_USE_FILE_LOCKING=FALSE";
    else if (entry->desc && strstr(entry->desc, "flag values don't match"))
        *(const char **)cause = "is already open in this program: close it first";
    return 0;
}

marq_status hdf5_open(Hdf5 *h5, const char *path, Error *error) {
    h5->path = path;
    h5->file = hdf5_keep(h5, H5Fopen(path, H5F_ACC_RDONLY, unlocked_access(h5)));
    if (h5->file >= 0)
        return MARQ_OK;
    const char *cause = "is a damaged HDF5 file, is still being written, or needs a newer HDF5";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, find_cause, (void *)&cause);
    return BAD_INPUT(error, "%s %s", path, cause);
}

marq_status hdf5_unreadable(const Hdf5 *h5, const char *name, Error *error) {
    /* Damage too can make HDF5 ask for more memory than there is. */
    return BAD_INPUT(error, "%s: cannot read '%s': %sthe file is damaged", h5->path, name,
                     errno == ENOMEM ? "memory ran out, or " : "");
}

static marq_status too_large(const Hdf5 *h5, const Array *array, Error *error) {
    return BAD_INPUT(error, "%s: '%s' declares more values than the file holds", h5->path,
                     array->name);
}

static double file_size(const Hdf5 *h5, hid_t object) {
    /* A link may have led to another file. */
    hid_t file = H5Iget_file_id(object);
    hsize_t size = 0;
    H5Fget_filesize(file >= 0 ? file : h5->file, &size);
    if (file >= 0)
        H5Fclose(file);
    return (double)size;
}

static marq_status measure(const Hdf5 *h5, Array *array, double packing, Error *error) {
    array->rank = H5Sget_simple_extent_dims(array->space, array->shape, NULL);
    if (array->type < 0 || array->rank < 0 || H5Tget_size(array->type) == 0)
        return hdf5_unreadable(h5, array->name, error);
    double count = H5Sget_simple_extent_type(array->space) != H5S_NULL;
    for (int i = 0; i < array->rank; i++)
        count *= (double)array->shape[i];
    double bytes = count * (double)H5Tget_size(array->type);
    if (!(bytes <= packing * file_size(h5, array->id) && bytes < 0x1p53))
        return too_large(h5, array, error);
    array->count = (int64_t)count;
    return MARQ_OK;
}

/* HDF5 reads a chunk that was never written as zeros. */
static bool has_all_chunks(const Array *array, hid_t creation) {
    hsize_t chunk[H5S_MAX_RANK], needed = 1;
    if (H5Pget_chunk(creation, H5S_MAX_RANK, chunk) != array->rank)
        return false;
    for (int i = 0; i < array->rank; i++)
        needed *= chunk[i] ? (array->shape[i] + chunk[i] - 1) / chunk[i] : 0;
    hsize_t stored = needed;
#if H5_VERSION_GE(1, 10, 5)
    if (H5Dget_num_chunks(array->id, array->space, &stored) < 0)
        return false;
#endif
    return needed > 0 && stored >= needed;
}

static marq_status check_filters(const Hdf5 *h5, const Array *array, hid_t creation, Error *error) {
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, 0, NULL, NULL);
        if (filter == LZF_FILTER)
            lzf_register();
        if (H5Zfilter_avail(filter) <= 0)
            return BAD_INPUT(error,
                             "%s: '%s' is compressed with filter %d, which this HDF5 library "
                             "lacks: write it with gzip, or set HDF5_PLUGIN_PATH",
                             h5->path, array->name, filter);
    }
    return MARQ_OK;
}

static marq_status check_storage(Hdf5 *h5, Array *array, hid_t creation, Error *error) {
    H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) > 0)
        return BAD_INPUT(error, "%s: '%s' is stored in other files: copy its values into this one",
                         h5->path, array->name);
    TRY(measure(h5, array, H5Pget_nfilters(creation) > 0 ? MAX_PACKING : 1, error));
    if (array->count == 0)
        return MARQ_OK;
    /* In memory, a string of variable length is smaller than in the file. */
    hsize_t bytes = (hsize_t)array->count * H5Tget_size(array->type);
    if (layout == H5D_CHUNKED ? !has_all_chunks(array, creation)
                              : H5Dget_storage_size(array->id) < bytes)
        return too_large(h5, array, error);
    return check_filters(h5, array, creation, error);
}

marq_status hdf5_dataset(Hdf5 *h5, const char *name, hid_t access, Array *array, Error *error) {
    *array = (Array){.name = name, .id = hdf5_keep(h5, H5Dopen2(h5->file, name, access))};
    if (array->id < 0 && H5Lexists(h5->file, name, H5P_DEFAULT) == 0)
        return BAD_INPUT(error, "%s has no array '%s'", h5->path, name);
    if (array->id < 0)
        return BAD_INPUT(
            error, "%s: '%s' is not an array, is damaged, or is in a format too new for HDF5 %d.%d",
            h5->path, name, H5_VERS_MAJOR, H5_VERS_MINOR);
    array->type = hdf5_keep(h5, H5Dget_type(array->id));
    array->space = hdf5_keep(h5, H5Dget_space(array->id));
    return check_storage(h5, array, hdf5_keep(h5, H5Dget_create_plist(array->id)), error);
}

marq_status hdf5_attribute(Hdf5 *h5, hid_t owner, const char *name, Array *array, Error *error) {
    *array = (Array){.name = name, .is_attribute = true};
    array->id = hdf5_keep(h5, H5Aopen(owner, name, H5P_DEFAULT));
    if (array->id < 0)
        return BAD_INPUT(error, "%s: the attribute '%s' is missing or damaged", h5->path, name);
    array->type = hdf5_keep(h5, H5Aget_type(array->id));
    array->space = hdf5_keep(h5, H5Aget_space(array->id));
    return measure(h5, array, 1, error);
}

marq_status hdf5_slice(Hdf5 *h5, const Array *array, int64_t first, int64_t rows, Array *slice,
                       Error *error) {
    hsize_t start[H5S_MAX_RANK] = {(hsize_t)first};
    *slice = *array;
    slice->count = array->count / (int64_t)array->shape[0] * rows;
    slice->shape[0] = (hsize_t)rows;
    slice->space = hdf5_keep(h5, H5Scopy(array->space));
    slice->slice = hdf5_keep(h5, H5Screate_simple(array->rank, slice->shape, NULL));
    if (H5Sselect_hyperslab(slice->space, H5S_SELECT_SET, start, NULL, slice->shape, NULL) < 0)
        return hdf5_unreadable(h5, array->name, error);
    return MARQ_OK;
}

/* h5py writes booleans as an enumeration. */
bool hdf5_is_numeric(const Array *array) {
    H5T_class_t kind = H5Tget_class(array->type);
    return (kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM) &&
           H5Tget_size(array->type) <= sizeof(long double);
}

static marq_status read_all(const Hdf5 *h5, const Array *array, hid_t type, void *values,
                            Error *error) {
    if (array->count == 0)
        return MARQ_OK;
    herr_t result = array->is_attribute
                        ? H5Aread(array->id, type, values)
                        : H5Dread(array->id, type, array->slice ? array->slice : H5S_ALL,
                                  array->slice ? array->space : H5S_ALL, H5P_DEFAULT, values);
    return result < 0 ? hdf5_unreadable(h5, array->name, error) : MARQ_OK;
}

marq_status hdf5_read_numbers(const Hdf5 *h5, const Array *array, hid_t type, void *values,
                              Error *error) {
    if (!hdf5_is_numeric(array))
        return BAD_INPUT(error, "%s: '%s' does not hold numbers", h5->path, array->name);
    return read_all(h5, array, type, values, error);
}

static marq_status read_variable_texts(const Hdf5 *h5, const Array *array, Arena *arena,
                                       const char **texts, Error *error) {
    TRY(read_all(h5, array, array->type, (void *)texts, error));
    for (int64_t i = 0; i < array->count; i++) {
        char *text = (char *)texts[i];
        texts[i] = arena_text(arena, text ? text : "");
        H5free_memory(text);
    }
    return arena_check(arena, error);
}

/* HDF5 pads each string with zeros as it widens it, whatever padding the file has. */
static marq_status read_fixed_texts(Hdf5 *h5, const Array *array, Arena *arena, const char **texts,
                                    Error *error) {
    size_t size = H5Tget_size(array->type) + 1;
    char *bytes = arena_take(arena, array->count, size);
    TRY(arena_check(arena, error));
    hid_t type = hdf5_keep(h5, H5Tcopy(array->type));
    if (H5Tset_size(type, size) < 0 || H5Tset_strpad(type, H5T_STR_NULLTERM) < 0)
        return hdf5_unreadable(h5, array->name, error);
    for (int64_t i = 0; i < array->count; i++)
        texts[i] = bytes + (size_t)i * size;
    return read_all(h5, array, type, bytes, error);
}

marq_status hdf5_read_texts(Hdf5 *h5, const Array *array, Arena *arena, const char ***texts,
                            Error *error) {
    if (H5Tget_class(array->type) != H5T_STRING)
        return BAD_INPUT(error, "%s: '%s' does not hold text", h5->path, array->name);
    *texts = TAKE(arena, const char *, array->count);
    TRY(arena_check(arena, error));
    TRY(H5Tis_variable_str(array->type) > 0 ? read_variable_texts(h5, array, arena, *texts, error)
                                            : read_fixed_texts(h5, array, arena, *texts, error));
    for (int64_t i = 0; i < array->count; i++)
        if (!is_utf8((*texts)[i]))
            return BAD_INPUT(error, "%s: '%s' is not UTF-8 text", h5->path, array->name);
    return MARQ_OK;
}

PackedTexts hdf5_pack_texts(Hdf5 *h5, Arena *arena, const char *const *texts, int64_t count) {
    size_t size = 1;
    for (int64_t i = 0; i < count; i++)
        size = strlen(texts[i]) > size ? strlen(texts[i]) : size;
    PackedTexts packed = {.type = hdf5_keep(h5, H5Tcopy(H5T_C_S1)),
                          .bytes = arena_take(arena, count, size)};
    h5->failed |= !packed.bytes || H5Tset_size(packed.type, size) < 0 ||
                  H5Tset_strpad(packed.type, H5T_STR_NULLPAD) < 0 ||
                  H5Tset_cset(packed.type, H5T_CSET_UTF8) < 0;
    for (int64_t i = 0; packed.bytes && i < count; i++)
        memcpy(packed.bytes + (size_t)i * size, texts[i], strlen(texts[i]));
    return packed;
}

void hdf5_write_attribute(Hdf5 *h5, hid_t owner, const char *name, hid_t type, int64_t count,
                          const void *values) {
    int mark = h5->handle_count;
    hsize_t length = (hsize_t)count;
    hid_t space = hdf5_keep(h5, H5Screate_simple(count != SCALAR, &length, NULL));
    hid_t attribute = hdf5_keep(h5, H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    h5->failed |= H5Awrite(attribute, type, values) < 0;
    hdf5_release(h5, mark);
}

void hdf5_write_text_attribute(Hdf5 *h5, hid_t owner, const char *name, const char *const *texts,
                               int64_t count) {
    int mark = h5->handle_count;
    Arena arena = {0};
    PackedTexts packed = hdf5_pack_texts(h5, &arena, texts, count == SCALAR ? 1 : count);
    hdf5_write_attribute(h5, owner, name, packed.type, count, packed.bytes);
    arena_free(&arena);
    hdf5_release(h5, mark);
}
