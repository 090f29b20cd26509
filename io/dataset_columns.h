/* What an HDF5 dataset says about its columns. */
#ifndef MARQ_IO_DATASET_COLUMNS_H
#define MARQ_IO_DATASET_COLUMNS_H

#include "io/dataset_layout.h"
#include "io/reader.h"

/* The array of inputs, or that of targets. */
typedef struct {
    Array array;
    bool transposed; /* rows run along its last axis */
    bool single;     /* float32 */
    bool text;       /* one column of strings */
    int64_t codes;   /* of text: where its doubles start in STASH_CELLS */
    int64_t rows, width;
    int first_column;
} Part;

/* Names the source's columns and gives them their kinds. For each column of categories, `places`
 * gets where each of the file's comes when they are sorted. */
marq_status dataset_describe(Source *source, const SourceOptions *options, Hdf5 *h5, Part *parts,
                             int part_count, int **places, Error *error);

#endif
