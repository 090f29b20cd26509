/* Fuzzes the reader named by FORMAT. The input is a file, and its size chooses the options. */
#include "fuzz.h"
#include "io/text_lines.h"
#include "tests/unit/pending.h"

static bool every_third(void *user, const char *name, int position, int columns, bool named) {
    (void)user, (void)name, (void)columns, (void)named;
    return position % 3 == 2;
}

static bool second(void *user, const char *name, int position) {
    (void)user, (void)name;
    return position == 1;
}

static SourceOptions choose_options(size_t size) {
    static const char *const CODES[] = {"-999", "x"}, *const WANTED[] = {"feature_0", "feature_9"};
    return (SourceOptions){.delimiter = FORMAT.recognise ? '\0' : "\0\0\0\0,; \t"[size % 8],
                           .decimal = "\0\0\0,."[size % 5],
                           .header = size % 7 < 3 ? (HeaderRule)(size % 7) : HEADER_GUESS,
                           .encoding = size % 11 ? NULL : "latin1",
                           .missing = CODES,
                           .missing_count = size % 3 ? 0 : 2,
                           .keeps_empty_rows = size % 13 < 4,
                           .is_category = size % 17 < 4 ? every_third : NULL,
                           .keeps_text = size % 23 < 8 ? second : NULL,
                           .wanted = WANTED,
                           .wanted_count = size % 2 ? 0 : 2,
                           .spill_folder = size % 19 ? NULL : P_tmpdir};
}

/* Keeps the fuzzer from straying to the other readers. */
static bool is_in_format(const char *path, const SourceOptions *options) {
    Opening opening = {.options = options};
    Error error;
    bool binary = !FORMAT.line;
    bool found =
        input_open(&opening.input, path, &error) == MARQ_OK &&
        (binary || (window_open(&opening.window, &opening.input, NULL, &error) == MARQ_OK &&
                    text_load_start(&opening.window, &error) == MARQ_OK)) &&
        FORMAT.recognise(&opening);
    window_close(&opening.window);
    input_close(&opening.input);
    return found;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = scratch_file(data, size);
    SourceOptions options = choose_options(size);
    if (!FORMAT.recognise || is_in_format(path, &options))
        check_source(path, &options);
    if (!FORMAT.recognise)
        REQUIRE(reads_alike_when_pending(path, options, 2 + (int)(size % 3)));
    return 0;
}
