#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_TEMPORARIES = 1000 };
enum { DRAIN_STEP = 1 << 22, DRAIN_LAG = 4 * DRAIN_STEP };

static marq_status cannot_write(const char *path, int cause, Error *error) {
    error_set(error, "cannot write %s: %s", path, strerror(cause));
    bool machine = cause == ENOSPC || cause == EDQUOT || cause == EFBIG || cause == EIO ||
                   cause == ENOMEM || cause == EPIPE;
    return machine ? MARQ_FAILED : MARQ_BAD_INPUT;
}

static bool is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

bool path_is_stream(const char *path) {
    struct stat about;
    return strcmp(path, "-") == 0 ||
           (stat(path, &about) == 0 && !S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode));
}

/* The length of the path up to and with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static char *follow_links(const char *path) {
    char *current = strdup(path);
    for (int links = 0; current && links < MAX_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(current, target, sizeof target);
        if (length <= 0)
            return current;
        char *next = NULL;
        int folder = target[0] == '/' ? 0 : folder_length(current);
        if (asprintf(&next, "%.*s%.*s", folder, current, (int)length, target) < 0)
            next = NULL;
        free(current);
        current = next;
    }
    int cause = current ? ELOOP : ENOMEM;
    free(current);
    errno = cause;
    return NULL;
}

/* mkstemp would ignore the umask and the folder's default permissions. */
static int create_temporary(Output *output, mode_t mode) {
    for (int attempt = 0; attempt < MAX_TEMPORARIES; attempt++) {
        char *name = NULL;
        if (asprintf(&name, "%.*s.marq-%ld-%d.tmp", folder_length(output->path), output->path,
                     (long)getpid(), attempt) < 0)
            return -1;
        int file = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file >= 0) {
            output->temporary = name;
            return file;
        }
        free(name);
        if (errno != EEXIST)
            break;
    }
    return -1;
}

/* A renamed file would replace a read-only one, so that is checked here. Sets errno. */
static bool may_replace(const char *path, const struct stat *old) {
    errno = EISDIR;
    return !S_ISDIR(old->st_mode) && access(path, W_OK) == 0;
}

static FILE *open_beside(Output *output) {
    struct stat old;
    bool exists = stat(output->path, &old) == 0;
    if (exists ? !may_replace(output->path, &old) : errno != ENOENT || !output->path[0])
        return NULL;
    int file = create_temporary(output, exists ? 0600 : 0666);
    if (file < 0)
        return NULL;
    if (exists) {
        /* If the group cannot be kept, its rights must not pass to another group. */
        bool grouped =
            fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, (uid_t)-1, old.st_gid) == 0;
        (void)fchmod(file, old.st_mode & (grouped ? 0777 : 0707));
    }
    FILE *stream = fdopen(file, "w");
    if (!stream)
        close(file);
    return stream;
}

marq_status output_open(Output *output, const char *path, Error *error) {
    *output = (Output){0};
    if (is_standard_output(path)) {
        output->path = strdup("standard output");
        output->stream = output->path ? stdout : NULL;
    } else if (path_is_stream(path)) {
        output->path = strdup(path);
        output->stream = output->path ? fopen(path, "we") : NULL;
    } else {
        output->path = follow_links(path);
        output->stream = output->path ? open_beside(output) : NULL;
    }
    if (output->stream)
        return MARQ_OK;
    marq_status status = cannot_write(path, errno, error);
    output_discard(output);
    return status;
}

marq_status output_check(const char *path, Error *error) {
    if (is_standard_output(path))
        return MARQ_OK;
    /* Opening a pipe would wait for its reader, and closing it would end that reader's input. */
    if (path_is_stream(path))
        return access(path, W_OK) == 0 ? MARQ_OK : cannot_write(path, errno, error);
    Output output;
    TRY(output_open(&output, path, error));
    output_discard(&output);
    return MARQ_OK;
}

marq_status output_failure(const Output *output, int cause, Error *error) {
    (void)cannot_write(output->path, cause ? cause : EIO, error);
    return MARQ_FAILED;
}

/* Pages that have reached the disk are given back, since taking ever new ones costs the kernel more
 * than all the rest of writing. A failure that shows here would not show again at the sync. */
static void *drain_stretch(void *argument) {
    Drain *drain = argument;
    off_t size = drain->end - drain->start, old = drain->start - DRAIN_LAG;
    (void)sync_file_range(drain->file, drain->start, size, SYNC_FILE_RANGE_WRITE);
    if (old < 0)
        return NULL;
    if (sync_file_range(drain->file, old, size, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS && errno != EINVAL && errno != EOPNOTSUPP && errno != EPERM)
        drain->cause = errno;
    (void)posix_fadvise(drain->file, old, size, POSIX_FADV_DONTNEED);
    return NULL;
}

/* Sets errno. */
static bool await_drain(Drain *drain) {
    if (drain->running)
        (void)pthread_join(drain->thread, NULL);
    drain->running = false;
    errno = drain->cause ? drain->cause : errno;
    return drain->cause == 0;
}

marq_status output_drain(Output *output, int64_t size, Error *error) {
    Drain *drain = &output->drain;
    if (size < drain->end + DRAIN_STEP)
        return MARQ_OK;
    if (!await_drain(drain))
        return output_failure(output, errno, error);
    *drain = (Drain){
        .file = fileno(output->stream), .start = drain->end, .end = size / DRAIN_STEP * DRAIN_STEP};
    drain->running = pthread_create(&drain->thread, NULL, drain_stretch, drain) == 0;
    return MARQ_OK;
}

/* Some file systems cannot sync a folder, and the file is in place by now: no error. */
static void sync_folder(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)fsync(folder);
        close(folder);
    }
}

static bool move_into_place(Output *output) {
    if (rename(output->temporary, output->path) != 0)
        return false;
    sync_folder(output->temporary);
    free(output->temporary);
    output->temporary = NULL;
    return true;
}

marq_status output_show(Output *output, Error *error) {
    bool shown = fflush(output->stream) == 0 && (!output->temporary || move_into_place(output));
    return shown ? MARQ_OK : output_failure(output, errno, error);
}

static bool finish(Output *output) {
    FILE *stream = output->stream;
    if (!await_drain(&output->drain) || fflush(stream) != 0 || ferror(stream))
        return false;
    if (!output->temporary)
        return true;
    if (fsync(fileno(stream)) != 0 && errno != EINVAL)
        return false;
    output->stream = NULL;
    return fclose(stream) == 0 && move_into_place(output);
}

marq_status output_commit(Output *output, Error *error) {
    marq_status status = finish(output) ? MARQ_OK : output_failure(output, errno, error);
    output_discard(output);
    return status;
}

void output_discard(Output *output) {
    (void)await_drain(&output->drain);
    if (output->stream && output->stream != stdout)
        (void)fclose(output->stream);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (Output){0};
}
