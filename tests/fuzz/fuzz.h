/* What the fuzz targets share. Each is a libFuzzer target, and also runs under seeded.c. */
#ifndef MARQ_TESTS_FUZZ_H
#define MARQ_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);          \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Replaces the content of the process's one scratch file, and returns its path. */
const char *scratch_file(const void *bytes, size_t size);

/* The file must be refused as bad input, or else keep every promise of source.h. */
void check_source(const char *path, const SourceOptions *options);

#endif
