#include "io/study_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/names.h"
#include "core/portable.h"
#include "io/number.h"
#include "io/output.h"
#include "io/table_writer.h"

static const char STUDY[] = "study.json", FITS[] = "fits.csv", WEIGHTS[] = "weights.bin";
static const char HEADER[] = "stop,candidate,fold,restart,round,seed,iterations,trials,"
                             "best_iteration,weights,weights_at,loss,seconds,check,failure\n";
static const char FAILED[] = "failed", STATES[] = "running", TEMPORARY[] = ".marq-*.tmp";

enum { COUNTS = 10, LINE_SIZE = 512, BLOCK_WEIGHTS = 4096 };

const char *folder_file(StudyFolder *folder, const char *name) {
    return arena_format(&folder->arena, "%s/%s", folder->path, name);
}

static marq_status cannot(const StudyFolder *folder, const char *verb, Error *error) {
    return FAILURE(error, "cannot %s the fits' records in %s: %s", verb,
                   folder->path ? folder->path : "a temporary file", strerror(errno ? errno : EIO));
}

/* What a search leaves if it is killed before it has described itself. */
static bool is_leftover(DIR *listing, const char *name) {
    struct stat about;
    if (strcmp(name, FITS) == 0)
        return fstatat(dirfd(listing), name, &about, 0) == 0 && about.st_size == 0;
    return !strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, SAVED_ROWS_NAME) ||
           fnmatch(TEMPORARY, name, 0) == 0;
}

static marq_status check_empty(const char *path, Error *error) {
    DIR *listing = opendir(path);
    if (!listing && errno == ENOENT && *path)
        return MARQ_OK;
    if (!listing)
        return BAD_INPUT(error, "cannot use %s as the search's folder: %s", path, strerror(errno));
    marq_status status = MARQ_OK;
    for (const struct dirent *entry; status == MARQ_OK && (entry = readdir(listing));)
        if (!is_leftover(listing, entry->d_name))
            status =
                BAD_INPUT(error, "%s holds files of no search, such as %s; give -o a new folder",
                          path, entry->d_name);
    closedir(listing);
    return status;
}

marq_status folder_survey(StudyFolder *folder, const char *path, const char **study, Error *error) {
    folder->path = path;
    *study = NULL;
    const char *name = folder_file(folder, STUDY);
    TRY(arena_check(&folder->arena, error));
    FILE *file = fopen(name, "re");
    if (!file)
        return check_empty(path, error);
    char *text = NULL;
    size_t size = 0;
    *study = arena_text(&folder->arena, getdelim(&text, &size, '\0', file) > 0 ? text : "");
    free(text);
    (void)fclose(file);
    return arena_check(&folder->arena, error);
}

static marq_status open_file(StudyFolder *folder, const char *name, FILE **file, Error *error) {
    const char *path = folder_file(folder, name);
    TRY(arena_check(&folder->arena, error));
    *file = fopen(path, "a+e");
    return *file ? MARQ_OK : BAD_INPUT(error, "cannot write %s: %s", path, strerror(errno));
}

static marq_status describe(StudyFolder *folder, const char *study, Error *error) {
    const char *path = folder_file(folder, STUDY);
    TRY(arena_check(&folder->arena, error));
    /* The folder was empty when it was surveyed, but reading the data can take long. */
    if (access(path, F_OK) == 0)
        return BAD_INPUT(error, "another search has taken %s meanwhile; give -o a new folder",
                         folder->path);
    Output output;
    TRY(output_open(&output, path, error));
    (void)fprintf(output.stream, "%s\n", study);
    return output_commit(&output, error);
}

/* Cuts off the part of a line, or of a weight, that a kill may have left. */
static bool trim(StudyFolder *folder) {
    off_t whole = 0, read = 0;
    rewind(folder->fits);
    for (int c; (c = getc(folder->fits)) != EOF;)
        whole = (read++, c == '\n') ? read : whole;
    struct stat about;
    if (ferror(folder->fits) || fstat(fileno(folder->weights), &about) != 0)
        return false;
    folder->stored = about.st_size / (off_t)sizeof(double);
    return ftruncate(fileno(folder->weights), folder->stored * (off_t)sizeof(double)) == 0 &&
           ftruncate(fileno(folder->fits), whole) == 0 && fseeko(folder->fits, 0, SEEK_END) == 0 &&
           (whole > 0 || (fputs(HEADER, folder->fits) >= 0 && fflush(folder->fits) == 0));
}

marq_status folder_open(StudyFolder *folder, const char *study, Error *error) {
    if (!folder->path) {
        folder->weights = tmpfile();
        return folder->weights ? MARQ_OK : cannot(folder, "keep", error);
    }
    if (mkdir(folder->path, 0777) != 0 && errno != EEXIST)
        return BAD_INPUT(error, "cannot make the folder %s: %s", folder->path, strerror(errno));
    TRY(open_file(folder, FITS, &folder->fits, error));
    /* Nothing waits for this lock or depends on it, so a file system without locks is fine. */
    if (flock(fileno(folder->fits), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return BAD_INPUT(error, "another search is running in %s", folder->path);
    if (study)
        TRY(describe(folder, study, error));
    TRY(open_file(folder, WEIGHTS, &folder->weights, error));
    return trim(folder) ? MARQ_OK : cannot(folder, "write", error);
}

void folder_close(StudyFolder *folder) {
    if (folder->fits)
        (void)fclose(folder->fits);
    if (folder->weights)
        (void)fclose(folder->weights);
    arena_free(&folder->arena);
    *folder = (StudyFolder){0};
}

/* A line up to its check, which covers these characters and then the weights. */
static int format_record(const FitRecord *record, char line[LINE_SIZE]) {
    int64_t counts[COUNTS] = {record->candidate + 1, record->fold + 1,       record->restart + 1,
                              record->round + 1,     record->seed,           record->iterations,
                              record->trials,        record->best_iteration, record->weight_count,
                              record->weights_at};
    char loss[NUMBER_SIZE] = "", seconds[NUMBER_SIZE];
    if (!record->failed)
        number_format(record->loss, loss);
    number_format(round(1e6 * record->seconds) / 1e6, seconds);
    int used = snprintf(line, LINE_SIZE, "%s,", record->failed ? FAILED : STOP_NAMES[record->stop]);
    for (int i = 0; i < COUNTS; i++)
        used += snprintf(line + used, LINE_SIZE - used, "%" PRId64 ",", counts[i]);
    return used + snprintf(line + used, LINE_SIZE - used, "%s,%s,", loss, seconds);
}

static bool append_line(StudyFolder *folder, const FitRecord *record, const double *weights,
                        const char *failure) {
    char line[LINE_SIZE];
    uLong check = crc32_z(0, (const Bytef *)line, (size_t)format_record(record, line));
    check = crc32_z(check, (const Bytef *)weights, record->weight_count * sizeof *weights);
    Arena arena = {0};
    const char *cell = table_cell(&arena, failure);
    bool written = cell && fprintf(folder->fits, "%s%lu,%s\n", line, check, cell) > 0;
    arena_free(&arena);
    return written && fflush(folder->fits) == 0;
}

marq_status folder_append(StudyFolder *folder, FitRecord *record, const double *weights,
                          const char *failure, Error *error) {
    size_t count = (size_t)record->weight_count;
    record->weights_at = folder->stored;
    folder->stored += record->weight_count;
    bool written = fwrite(weights, sizeof *weights, count, folder->weights) == count &&
                   fflush(folder->weights) == 0 &&
                   (!folder->fits || append_line(folder, record, weights, failure));
    return written ? MARQ_OK : cannot(folder, "write", error);
}

marq_status folder_sync(StudyFolder *folder, Error *error) {
    if (folder->fits && (fsync(fileno(folder->weights)) != 0 || fsync(fileno(folder->fits)) != 0))
        return errno == EINVAL ? MARQ_OK : cannot(folder, "write", error);
    return MARQ_OK;
}

static bool read_block(const StudyFolder *folder, int64_t at, int64_t count, double *weights) {
    ssize_t bytes = count * (ssize_t)sizeof *weights;
    errno = 0;
    return pread(fileno(folder->weights), weights, bytes, at * (off_t)sizeof *weights) == bytes;
}

marq_status folder_read_weights(const StudyFolder *folder, const FitRecord *record, double *weights,
                                Error *error) {
    return read_block(folder, record->weights_at, record->weight_count, weights)
               ? MARQ_OK
               : cannot(folder, "read", error);
}

/* NaN for anything but a number from 0 to `most`. */
static double read_cell(char **rest, double most) {
    const char *cell = strsep(rest, ",");
    double value = NAN;
    return cell && number_parse(cell, strlen(cell), '.', &value) && value >= 0 && value <= most
               ? value
               : NAN;
}

/* Leaves `rest` at the check. */
static bool parse_record(char **rest, FitRecord *record) {
    const char *word = strsep(rest, ",");
    int stop = name_index(STOP_NAMES, word);
    int64_t counts[COUNTS];
    for (int i = 0; i < COUNTS; i++) {
        double count = read_cell(rest, i < 4 ? INT32_MAX : 0x1p53);
        if (isnan(count))
            return false;
        counts[i] = (int64_t)count;
    }
    *record =
        (FitRecord){(int)counts[0] - 1,        (int)counts[1] - 1,     (int)counts[2] - 1,
                    (int)counts[3] - 1,        .seed = counts[4],      .failed = stop < 0,
                    .iterations = counts[5],   .trials = counts[6],    .best_iteration = counts[7],
                    .weight_count = counts[8], .weights_at = counts[9]};
    record->stop = stop < 0 ? MARQ_RUNNING : stop;
    record->loss = read_cell(rest, INFINITY);
    record->seconds = read_cell(rest, INFINITY);
    return *rest && (stop >= 0 || strcmp(word, FAILED) == 0);
}

static bool is_whole(const StudyFolder *folder, const FitRecord *record, char *rest) {
    char line[LINE_SIZE];
    double block[BLOCK_WEIGHTS];
    uLong check = crc32_z(0, (const Bytef *)line, (size_t)format_record(record, line));
    for (int64_t done = 0; done < record->weight_count; done += BLOCK_WEIGHTS) {
        int64_t count = smaller(BLOCK_WEIGHTS, record->weight_count - done);
        if (!read_block(folder, record->weights_at + done, count, block))
            return false;
        check = crc32_z(check, (const Bytef *)block, count * sizeof *block);
    }
    return read_cell(&rest, UINT32_MAX) == (double)check;
}

marq_status folder_replay(StudyFolder *folder, int round,
                          void (*visit)(void *user, const FitRecord *record), void *user,
                          Error *error) {
    if (!folder->fits)
        return MARQ_OK;
    char *line = NULL;
    size_t size = 0;
    rewind(folder->fits);
    while (getline(&line, &size, folder->fits) > 0) {
        FitRecord record;
        char *rest = line;
        if (parse_record(&rest, &record) && record.round == round &&
            is_whole(folder, &record, rest))
            visit(user, &record);
    }
    free(line);
    bool read = !ferror(folder->fits) && fseeko(folder->fits, 0, SEEK_END) == 0;
    return read ? MARQ_OK : cannot(folder, "read", error);
}

static const char *path_within(const char *path, const char *name, char joined[PATH_MAX]) {
    (void)snprintf(joined, PATH_MAX, "%s/%s", path, name);
    return joined;
}

bool folder_is_visible(const char *path) {
    return access(path_within(path, STUDY, (char[PATH_MAX]){0}), F_OK) == 0;
}

bool folder_has_states(const char *path) {
    return access(path_within(path, STATES, (char[PATH_MAX]){0}), F_OK) == 0;
}

/* If this fails, so does the writing, which says why. */
void folder_admit_states(const char *path) {
    (void)mkdir(path_within(path, STATES, (char[PATH_MAX]){0}), 0777);
}

const char *folder_state_path(const char *path, const FitRecord *fit, Arena *arena) {
    return arena_format(arena, "%s/%s/%d-%d-%d-%d.h5", path, STATES, fit->candidate + 1,
                        fit->fold + 1, fit->restart + 1, fit->round + 1);
}

static bool parse_state_name(char *name, FitRecord *fit) {
    int *numbers[] = {&fit->candidate, &fit->fold, &fit->restart, &fit->round};
    for (int i = 0; i < 4; i++) {
        long number = strtol(name, &name, 10);
        if (number < 1 || number > INT_MAX || *name++ != (i < 3 ? '-' : '.'))
            return false;
        *numbers[i] = (int)number - 1;
    }
    return strcmp(name, "h5") == 0;
}

void folder_sweep_states(const StudyFolder *folder,
                         bool (*is_done)(void *user, const FitRecord *fit), void *user, bool idle) {
    char path[PATH_MAX];
    DIR *listing = folder->path ? opendir(path_within(folder->path, STATES, path)) : NULL;
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        FitRecord fit = {0};
        if (parse_state_name(entry->d_name, &fit)
                ? is_done(user, &fit)
                : idle && fnmatch(TEMPORARY, entry->d_name, 0) == 0)
            (void)unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
    if (idle)
        (void)rmdir(path);
}
