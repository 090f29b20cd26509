/* Joining and leaving a job. */
#include "mpi/comm.h"

#include <stdlib.h>
#include <string.h>

#include "mpi/cores.h"
#include "mpi/launcher.h"
#include "mpi/state.h"

enum { PIECE_BYTES = 8 << 20 };

static bool mpi_started(void) {
    int started = 0;
    MPI_Initialized(&started);
    return started;
}

static bool mpi_finished(void) {
    int finished = 0;
    MPI_Finalized(&finished);
    return finished;
}

static void finish_mpi(void) {
    if (!mpi_finished())
        MPI_Finalize();
}

static marq_status refuse_unconnected(int tasks, Error *error) {
    return BAD_INPUT(error,
                     "%d tasks were started, but MPI cannot connect them, so each would do the "
                     "whole job alone. Use `srun --mpi=pmix` (`srun --mpi=list` shows the choices) "
                     "or the mpirun of the MPI that marq was built with",
                     tasks);
}

static marq_status start_mpi(Comm *comm, Launcher launcher, Error *error) {
    /* Checked first, because some MPIs abort in MPI_Init with pages of text. */
    if (!launcher.connects)
        return refuse_unconnected(launcher.tasks, error);
    int provided = 0;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS)
        return FAILURE(error, "MPI could not start");
    comm->started_mpi = true;
    if (provided < MPI_THREAD_FUNNELED)
        return FAILURE(error, "this MPI was built without thread support, which marq needs");
    return MARQ_OK;
}

static marq_status join(Comm *comm, MPI_Comm ranks, Error *error) {
    MPI_Comm_size(ranks, &comm->size);
    if (comm->size == 1)
        return MARQ_OK;
    MPI_Comm_dup(ranks, &comm->world);
    /* A failed collective cannot be agreed, so no call below has a result to check. */
    MPI_Comm_set_errhandler(comm->world, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(comm->world, &comm->rank);
    MPI_Comm_dup(comm->world, &comm->distress);
    comm->shares = calloc(2 * (size_t)comm->size, sizeof *comm->shares);
    comm->inbox = malloc(comm->piece_bytes);
    bool ready = comm->shares && comm->inbox;
    return comm_agree(comm, ready ? MARQ_OK : FAILURE(error, "out of memory"), error);
}

static marq_status join_world(Comm *comm, Launcher launcher, Error *error) {
    if (mpi_finished())
        return FAILURE(error, "MPI has been finalised, and cannot start again in this process");
    if (!mpi_started())
        TRY(start_mpi(comm, launcher, error));
    TRY(join(comm, MPI_COMM_WORLD, error));
    bool apart = comm->size == 1 && launcher.tasks > 1;
    return apart ? refuse_unconnected(launcher.tasks, error) : MARQ_OK;
}

static marq_status join_callers(Comm *comm, int handle, Error *error) {
    if (!mpi_started() || mpi_finished())
        return BAD_INPUT(error, "a communicator was given, but MPI is not running");
    MPI_Comm ranks = MPI_Comm_f2c((MPI_Fint)handle);
    int between = 0;
    /* Open MPI turns a handle that it does not know into a null pointer. */
    if (!ranks || ranks == MPI_COMM_NULL || MPI_Comm_test_inter(ranks, &between) != MPI_SUCCESS)
        return BAD_INPUT(error, "%d is not the Fortran handle of a communicator", handle);
    if (between)
        return BAD_INPUT(error, "marq cannot work on an intercommunicator");
    return join(comm, ranks, error);
}

static void survey_host(Comm *comm) {
    int mine[MAX_CORES], users[MAX_CORES];
    cores_allowed(mine);
    memcpy(users, mine, sizeof users);
    if (comm->size > 1) {
        MPI_Comm host;
        MPI_Comm_split_type(comm->world, MPI_COMM_TYPE_SHARED, comm->rank, MPI_INFO_NULL, &host);
        MPI_Comm_rank(host, &comm->local_rank);
        MPI_Comm_size(host, &comm->local_size);
        MPI_Allreduce(mine, users, MAX_CORES, MPI_INT, MPI_SUM, host);
        MPI_Comm_free(&host);
    }
    comm->cores = cores_share(mine, users, cores_quota() / comm->local_size);
}

static marq_status make_lone(Comm **comm, Error *error) {
    *comm = malloc(sizeof **comm);
    if (!*comm)
        return FAILURE(error, "out of memory");
    **comm = (Comm){.size = 1, .local_size = 1, .piece_bytes = PIECE_BYTES};
    ledger_restart(*comm, ACTIVITY_OTHER);
    return MARQ_OK;
}

static marq_status finish_opening(Comm **comm, marq_status status) {
    if (status == MARQ_OK) {
        survey_host(*comm);
    } else {
        comm_close(*comm);
        *comm = NULL;
    }
    return status;
}

marq_status comm_open(Comm **comm, bool alone, Error *error) {
    TRY(make_lone(comm, error));
    Launcher launcher = launcher_detect();
    bool joins = !alone && (launcher.tasks != 1 || (mpi_started() && !mpi_finished()));
    return finish_opening(comm, joins ? join_world(*comm, launcher, error) : MARQ_OK);
}

marq_status comm_open_on(Comm **comm, int handle, Error *error) {
    TRY(make_lone(comm, error));
    return finish_opening(comm, join_callers(*comm, handle, error));
}

marq_status comm_split(Comm *comm, int ranks, Comm **group, Error *error) {
    Comm *made = *group = malloc(sizeof *made);
    marq_status status = comm_agree(comm, made ? MARQ_OK : FAILURE(error, "out of memory"), error);
    if (!made || status != MARQ_OK) {
        free(made);
        *group = NULL;
        return status;
    }
    *made = (Comm){.rank = comm->rank % ranks,
                   .size = ranks,
                   .local_rank = comm->local_rank,
                   .local_size = comm->local_size,
                   .cores = comm->cores,
                   .job = comm,
                   .shares = comm->shares,
                   .inbox = comm->inbox,
                   .piece_bytes = comm->piece_bytes};
    if (ranks > 1)
        MPI_Comm_split(comm->world, comm->rank / ranks, comm->rank, &made->world);
    return MARQ_OK;
}

static void leave_job(Comm *comm) {
    if (comm->size > 1 && !mpi_finished())
        MPI_Comm_free(&comm->distress);
    free(comm->shares);
    free(comm->inbox);
}

void comm_close(Comm *comm) {
    if (!comm)
        return;
    if (comm->abandoned && !comm->job)
        comm_abort(comm);
    comm_detach(comm);
    if (comm->size > 1 && !comm->abandoned && !mpi_finished())
        MPI_Comm_free(&comm->world);
    if (!comm->job)
        leave_job(comm);
    /* MPI starts only once in a process, so it must outlive this Comm. Registering no sooner lets
     * a rank that exits in mid-job end the job, where MPI_Finalize would wait for the others. */
    if (comm->started_mpi && atexit(finish_mpi) != 0)
        finish_mpi();
    free(comm);
}

int comm_rank(const Comm *comm) {
    return comm->rank;
}

int comm_size(const Comm *comm) {
    return comm->size;
}

int comm_local_rank(const Comm *comm) {
    return comm->local_rank;
}

int comm_local_size(const Comm *comm) {
    return comm->local_size;
}

int comm_cores(const Comm *comm) {
    return comm->cores;
}
