/* An array of numbers that fills the rest of a file, as in IDX and NumPy's .npy. */
#ifndef MARQ_IO_RAW_ARRAY_H
#define MARQ_IO_RAW_ARRAY_H

#include "io/reader.h"

enum { MAX_RANK = 32 };

typedef struct {
    char kind; /* u, i or f */
    int size;  /* of a number: 1, 2, 4 or 8 bytes */
    bool big_endian;
    bool column_major;
    int rank;
    double shape[MAX_RANK]; /* as declared, so perhaps huge. Rows run along the first axis */
    int64_t start;          /* the size of the header, which lies within the input's first block */
} RawArray;

/* Checks the shape against the file, and gives the source its rows, and columns without names. */
marq_status raw_array_open(Source *source, Input *input, const RawArray *array, Error *error);
/* A Format's read. */
marq_status raw_array_read(Source *source, int64_t first, int64_t count, double *cells,
                           Error *error);

#endif
