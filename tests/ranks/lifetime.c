/* How a job begins and ends. A process gets one MPI, so each scenario is a run of its own. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/ranks/support.h"

static void callers_mpi_is_left_running(void **state) {
    MPI_Init(NULL, NULL);
    assert_int_equal(open_fixture(state), 0);
    assert_int_equal(((Fixture *)*state)->size, 2);
    close_fixture(state);
    assert_int_equal(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    MPI_Finalize();

    Comm *comm = NULL;
    Error error;
    assert_int_equal(comm_open(&comm, false, &error), MARQ_FAILED);
    assert_message_has(&error, "finalised");
}

/* As when the mpirun of another MPI starts the tasks. */
static void singletons_are_refused(void **state) {
    (void)state;
    setenv("PMI_SIZE", "3", 1);
    Comm *comm = NULL;
    Error error;
    assert_int_equal(comm_open(&comm, false, &error), MARQ_BAD_INPUT);
    assert_message_has(&error, "3 tasks were started");
}

/* Passes if the job ends with status 1 and one report while rank 0 waits for a sum. */
static int abandon_ends_the_job(void) {
    void *state = NULL;
    if (open_fixture(&state) != 0)
        return 2;
    Fixture *f = state;
    if (f->rank == 0)
        comm_reduce(f->comm, &(double){1}, 1, COMM_SUM);
    else
        comm_abandon(f->comm);
    if (comm_reports(f->comm))
        (void)!write(STDOUT_FILENO, "reported\n", strlen("reported\n"));
    return close_fixture(&state);
}

int main(int count, char **arguments) {
    const char *scenario = count == 2 ? arguments[1] : "";
    if (strcmp(scenario, "abandon") == 0)
        return abandon_ends_the_job();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_mpi_is_left_running),
        cmocka_unit_test(singletons_are_refused),
    };
    cmocka_set_test_filter(scenario);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
