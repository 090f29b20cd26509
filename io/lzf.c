#include "io/lzf.h"

#include <hdf5.h>

/* A control byte's top three bits are 0 before literal bytes, which its other five count. Otherwise
 * they are the length of a repeat, extended by a byte at 7, and the five start its distance. */
size_t lzf_unpack(const uint8_t *from, size_t size, uint8_t *to) {
    size_t done = 0;
    for (const uint8_t *end = from + size; from < end;) {
        size_t high = *from >> 5, low = *from & 31, needed = high ? 1 + (high == 7) : low + 1;
        if ((size_t)(end - ++from) < needed)
            return 0;
        size_t length = high ? high + 2 + (high == 7 ? *from : 0) : needed;
        size_t distance = high ? (low << 8 | from[needed - 1]) + 1 : 0;
        if (distance > done)
            return 0;
        for (size_t i = 0; to && i < length; i++)
            to[done + i] = high ? to[done + i - distance] : from[i];
        done += length;
        from += needed;
    }
    return done;
}

/* The third setting is a chunk's size, and HDF5 reads that much whatever a filter returns. */
static size_t filter(unsigned flags, size_t count, const unsigned *settings, size_t size,
                     size_t *room, void **chunk) {
    size_t unpacked = flags & H5Z_FLAG_REVERSE ? lzf_unpack(*chunk, size, NULL) : 0;
    size_t needed = count > 2 && settings[2] > unpacked ? settings[2] : unpacked;
    uint8_t *bytes = unpacked ? H5allocate_memory(needed, true) : NULL;
    if (!bytes)
        return 0;
    (void)lzf_unpack(*chunk, size, bytes);
    H5free_memory(*chunk);
    *chunk = bytes;
    *room = needed;
    return unpacked;
}

void lzf_register(void) {
    static const H5Z_class2_t LZF = {H5Z_CLASS_T_VERS, LZF_FILTER, .decoder_present = 1,
                                     .name = "lzf", .filter = filter};
    if (H5Zfilter_avail(LZF_FILTER) <= 0)
        H5Zregister(&LZF);
}
