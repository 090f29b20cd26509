/* Stands in for libnccl.so.2, over MPI and host memory. It tests the code around NCCL, not NCCL.
 * MOCK_NCCL_FAULT names the step that fails on this rank. A stream is a flag that collectives set.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#define TICKET "from rank 0"

static ncclResult_t step(const char *name) {
    const char *fault = getenv("MOCK_NCCL_FAULT");
    return fault && strcmp(fault, name) == 0 ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    *uniqueId = (ncclUniqueId){TICKET};
    return step("start");
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    if (rank >= nranks || strcmp(commId.internal, TICKET) != 0)
        return ncclInvalidArgument;
    *comm = step("join") == ncclSuccess ? malloc(1) : NULL;
    return step("join");
}

static ncclResult_t end(ncclComm_t comm, const char *how) {
    setenv("MOCK_NCCL_ENDED", how, 1);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return end(comm, "destroyed");
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return end(comm, "aborted");
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    *asyncError = step("background");
    return comm ? ncclSuccess : ncclInvalidArgument;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclSystemError ? "system error" : "invalid argument";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return "The cable is out";
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    bool single = datatype == ncclFloat32;
    if (sendbuff != recvbuff || (!single && datatype != ncclFloat64) || op != ncclSum || !comm ||
        !stream)
        return ncclInvalidArgument;
    *(bool *)stream = true;
    MPI_Allreduce(MPI_IN_PLACE, recvbuff, (int)count, single ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    return step("sum");
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    if (sendbuff != recvbuff || datatype != ncclUint8 || !comm || !stream)
        return ncclInvalidArgument;
    *(bool *)stream = true;
    MPI_Bcast(recvbuff, (int)count, MPI_BYTE, root, MPI_COMM_WORLD);
    return ncclSuccess;
}
