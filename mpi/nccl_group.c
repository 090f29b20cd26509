#include "mpi/nccl_group.h"

#ifdef MARQ_NCCL_FOLDER

#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "libnccl.so.2"

#define FUNCTIONS(X)                                                                               \
    X(ncclGetUniqueId)                                                                             \
    X(ncclCommInitRank)                                                                            \
    X(ncclCommDestroy)                                                                             \
    X(ncclCommAbort)                                                                               \
    X(ncclCommGetAsyncError)                                                                       \
    X(ncclGetErrorString)                                                                          \
    X(ncclGetLastError)                                                                            \
    X(ncclAllReduce)                                                                               \
    X(ncclBroadcast)

struct NcclGroup {
    void *library;
    ncclComm_t comm;
    ncclResult_t result; /* the first failure */
    bool pending;
#define DECLARE(name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
};

_Static_assert(sizeof(NcclTicket) == sizeof(ncclUniqueId), "a ticket holds a ncclUniqueId");

/* NCCL logs to standard output, where results go, unless it has a file and a level above VERSION.
 * It truncates that file, so standard error will only do if it is a pipe or a terminal. */
static void divert_log(void) {
    const char *level = getenv("NCCL_DEBUG");
    struct stat log;
    bool shown =
        level && fstat(STDERR_FILENO, &log) == 0 && (S_ISFIFO(log.st_mode) || S_ISCHR(log.st_mode));
    if (!level || strcasecmp(level, "VERSION") == 0)
        setenv("NCCL_DEBUG", "WARN", 1);
    setenv("NCCL_DEBUG_FILE", shown ? "/dev/stderr" : "/dev/null", 0);
}

static marq_status load(NcclGroup *group, Error *error) {
    /* NCCL's threads may outlive a communicator, so its code must stay mapped. */
    int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    group->library = dlopen(LIBRARY, flags);
    if (!group->library)
        group->library = dlopen(MARQ_NCCL_FOLDER "/" LIBRARY, flags);
    if (!group->library)
        return FAILURE(error, "NCCL could not be loaded: %s", dlerror());
    bool complete = true;
#define RESOLVE(name) complete &= (group->name = dlsym(group->library, #name)) != NULL;
    FUNCTIONS(RESOLVE)
    return complete ? MARQ_OK
                    : FAILURE(error, LIBRARY " is too old: marq needs NCCL 2.13 or later");
}

static marq_status check(const NcclGroup *group, const char *action, Error *error) {
    if (group->result == ncclSuccess)
        return MARQ_OK;
    return FAILURE(error, "NCCL failed to %s: %s. %s", action,
                   group->ncclGetErrorString(group->result), group->ncclGetLastError(group->comm));
}

marq_status nccl_open(NcclGroup **group, NcclTicket *ticket, Error *error) {
    *group = calloc(1, sizeof **group);
    if (!*group)
        return FAILURE(error, "out of memory");
    divert_log();
    TRY(load(*group, error));
    if (ticket)
        (*group)->result = (*group)->ncclGetUniqueId((ncclUniqueId *)ticket);
    return check(*group, "start", error);
}

marq_status nccl_join(NcclGroup *group, const NcclTicket *ticket, int rank, int size,
                      Error *error) {
    ncclUniqueId id;
    memcpy(&id, ticket, sizeof id);
    ncclComm_t comm = NULL;
    group->result = group->ncclCommInitRank(&comm, size, id, rank);
    if (group->result == ncclSuccess)
        group->comm = comm;
    /* Until a first collective has finished, some rank may have failed to join. */
    group->pending = true;
    return check(group, "connect the ranks", error);
}

void nccl_close(NcclGroup *group) {
    if (!group)
        return;
    if (group->comm && (group->pending || group->result != ncclSuccess))
        group->ncclCommAbort(group->comm);
    else if (group->comm)
        group->ncclCommDestroy(group->comm);
    if (group->library)
        dlclose(group->library);
    free(group);
}

void nccl_sum(NcclGroup *group, void *values, size_t count, bool single, void *stream) {
    group->pending = true;
    if (group->result == ncclSuccess)
        group->result =
            group->ncclAllReduce(values, values, count, single ? ncclFloat32 : ncclFloat64, ncclSum,
                                 group->comm, stream);
}

void nccl_broadcast(NcclGroup *group, void *data, size_t bytes, void *stream) {
    group->pending = true;
    if (group->result == ncclSuccess)
        group->result = group->ncclBroadcast(data, data, bytes, ncclUint8, 0, group->comm, stream);
}

void nccl_expect(NcclGroup *group) {
    group->pending = true;
}

marq_status nccl_poll(NcclGroup *group, bool idle, bool *pending, Error *error) {
    if (group->result == ncclSuccess) {
        ncclResult_t background = ncclSuccess;
        ncclResult_t query = group->ncclCommGetAsyncError(group->comm, &background);
        group->result = query != ncclSuccess ? query : background;
    }
    *pending = group->pending = group->pending && !idle;
    return check(group, "exchange data", error);
}

#else

/* No group can be opened, so the other functions never get one. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static marq_status absent(Error *error) {
    return FAILURE(error, "marq was built without NCCL, because nccl.h was not found");
}

marq_status nccl_open(NcclGroup **group, NcclTicket *ticket, Error *error) {
    *group = NULL;
    return absent(error);
}

marq_status nccl_join(NcclGroup *group, const NcclTicket *ticket, int rank, int size,
                      Error *error) {
    return absent(error);
}

void nccl_close(NcclGroup *group) {}
void nccl_sum(NcclGroup *group, void *values, size_t count, bool single, void *stream) {}
void nccl_broadcast(NcclGroup *group, void *data, size_t bytes, void *stream) {}
void nccl_expect(NcclGroup *group) {}

marq_status nccl_poll(NcclGroup *group, bool idle, bool *pending, Error *error) {
    return absent(error);
}

/* NOLINTEND(misc-unused-parameters) */
#endif
