/* Fuzzes the model loader's checks. */
#include <unistd.h>

#include "edits.h"
#include "io/model_file.h"

/* Writing a model reads every array at the size that the model claims for it. */
static void check_round_trip(const Model *model, const char *path) {
    char copy[512];
    Model again;
    Error error;
    (void)snprintf(copy, sizeof copy, "%s.h5", path);
    REQUIRE(model_file_write(model, copy, &error) == MARQ_OK);
    REQUIRE(model_file_read(copy, &again, &error) == MARQ_OK && unlink(copy) == 0);
    arena_free(&again.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const FILES[] = {FIXTURES "/model-v1.h5", FIXTURES "/ensemble-v1.h5",
                                        FIXTURES "/series-v2.h5", FIXTURES "/map-v1.h5"};
    const char *path = edited_file(FILES, sizeof FILES / sizeof *FILES, data, size);
    Model model;
    Error error;
    marq_status status = model_file_read(path, &model, &error);
    REQUIRE(status == MARQ_OK || (status == MARQ_BAD_INPUT && size > 8));
    if (status == MARQ_OK) {
        REQUIRE(model_coded_inputs(&model) == model.network.inputs);
        check_round_trip(&model, path);
    }
    arena_free(&model.arena);
    return 0;
}
