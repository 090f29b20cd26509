/* Small pictures with a palette, as PNG. */
#ifndef MARQ_IO_PNG_H
#define MARQ_IO_PNG_H

#include "core/arena.h"

typedef struct {
    int width, height;
    const uint8_t *pixels;   /* line by line, each a place in the palette; 0 is transparent */
    const uint32_t *palette; /* 0xRRGGBB */
    int colors;              /* at most 256 */
} Picture;

/* The file's bytes, or NULL with the arena refusing. */
const unsigned char *png_encode(Picture picture, Arena *arena, size_t *size);

#endif
