/* What the writer and the reader of model files agree on. */
#ifndef MARQ_IO_MODEL_LAYOUT_H
#define MARQ_IO_MODEL_LAYOUT_H

#include "core/model.h"
#include "io/hdf5_file.h"

#define MODEL_FORMAT "marq-model"
#define STATE_GROUP "/checkpoint"

typedef enum { KIND_NETWORK, KIND_ENSEMBLE, KIND_MAP } ModelKind;
/* In that order; ends with NULL. */
extern const char *const MODEL_KINDS[];

/* Raised only when an older reader would misread a file; readers pass over what they do not know.
 * A file gets the lowest version that suits it. */
enum { MODEL_VERSION = 2, LAGS_VERSION = 2, PATH_SIZE = 64 };
/* Raised only when an older release would resume wrongly. */
enum { STATE_VERSION = 1 };

/* A field of marq_iteration, 8 bytes wide, and its dataset. */
typedef struct {
    const char *path;
    size_t offset;
    bool whole;
    bool optional; /* left out where it is 0 */
} HistoryField;

/* Ends with a NULL path. */
extern const HistoryField HISTORY_FIELDS[];

/* The group of a network: "/" in a plain model, and "/members/1/" and so on in an ensemble. */
void member_group(const Model *model, int member, char group[PATH_SIZE]);

/* Whether an open file says that it is a model. */
bool is_model(Hdf5 *h5);

#endif
