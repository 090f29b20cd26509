/* Fuzzes the checks on HDF5 datasets, and with the same bytes, LZF. */
#include "edits.h"
#include "io/lzf.h"

static void check_lzf(const uint8_t *data, size_t size) {
    size_t unpacked = lzf_unpack(data, size, NULL);
    uint8_t *bytes = unpacked ? malloc(unpacked) : NULL;
    REQUIRE(lzf_unpack(data, size, bytes) == unpacked);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const FILES[] = {FIXTURES "/converted.h5"};
    check_lzf(data, size);
    check_source(edited_file(FILES, 1, data, size), &(SourceOptions){0});
    return 0;
}
