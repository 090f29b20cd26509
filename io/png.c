#include "io/png.h"

#include <string.h>
#include <zlib.h>

enum { MOST_COLORS = 256, ROOM_FOR_CHUNKS = 3 * MOST_COLORS + 128 };

static unsigned char *put_bytes(unsigned char *to, uint32_t value, int count) {
    while (count-- > 0)
        *to++ = (unsigned char)(value >> 8 * count);
    return to;
}

static unsigned char *put_chunk(unsigned char *to, const char *type, const void *data,
                                size_t size) {
    unsigned char *checked = put_bytes(to, (uint32_t)size, 4);
    to = mempcpy(mempcpy(checked, type, 4), data, size);
    return put_bytes(to, (uint32_t)crc32(0, checked, (uInt)(to - checked)), 4);
}

static unsigned char *put_head(unsigned char *to, Picture picture) {
    enum { BITS = 8, INDEXED = 3 };
    unsigned char header[13] = {[8] = BITS, INDEXED}, palette[3 * MOST_COLORS] = {0};
    put_bytes(put_bytes(header, (uint32_t)picture.width, 4), (uint32_t)picture.height, 4);
    for (int i = 0; i < picture.colors; i++)
        put_bytes(palette + 3 * i, picture.palette[i], 3);
    to = put_chunk(mempcpy(to, "\x89PNG\r\n\x1a\n", 8), "IHDR", header, sizeof header);
    to = put_chunk(to, "PLTE", palette, 3 * (size_t)picture.colors);
    return put_chunk(to, "tRNS", "", 1);
}

const unsigned char *png_encode(Picture picture, Arena *arena, size_t *size) {
    /* Each line begins with the number of its filter, which is 0 for none. */
    int64_t line = picture.width + 1, bytes = line * picture.height;
    uLongf packed_size = compressBound((uLong)bytes);
    unsigned char *lines = TAKE(arena, unsigned char, bytes);
    unsigned char *packed = TAKE(arena, unsigned char, (int64_t)packed_size);
    unsigned char *file = TAKE(arena, unsigned char, (int64_t)packed_size + ROOM_FOR_CHUNKS);
    if (!lines || !packed || !file)
        return NULL;
    for (int64_t y = 0; y < picture.height; y++)
        memcpy(lines + y * line + 1, picture.pixels + y * picture.width, (size_t)picture.width);
    /* Given that much room, zlib fails only for lack of memory. */
    if (compress(packed, &packed_size, lines, (uLong)bytes) != Z_OK)
        return arena->refused = (double)bytes, NULL;
    unsigned char *end = put_chunk(put_head(file, picture), "IDAT", packed, packed_size);
    *size = (size_t)(put_chunk(end, "IEND", "", 0) - file);
    return file;
}
