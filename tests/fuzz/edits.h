/* Valid HDF5 with wrong content, which reaches marq's checks where damaged bytes reach HDF5's. */
#ifndef MARQ_TESTS_EDITS_H
#define MARQ_TESTS_EDITS_H

#include "fuzz.h"

/* The input's first byte chooses one of the files, and each further 8 bytes delete or change one
 * of its arrays or attributes. Returns the path of the result. */
const char *edited_file(const char *const *files, int count, const uint8_t *data, size_t size);

#endif
