/* Choosing NCCL, and surviving its failures, with mock_nccl.c in its place. Two ranks or more. */
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "tests/ranks/support.h"

static void set_fault(const Fixture *f, const char *step, int rank) {
    setenv("MOCK_NCCL_FAULT", f->rank == rank ? step : "", 1);
}

static void attach_soundly(Fixture *f, marq_reduce reduce) {
    set_fault(f, "", 0);
    assert_int_equal(attach(f, reduce), MARQ_OK);
    assert_string_equal(comm_transport(f->comm), "nccl");
    check_device_collectives(f);
}

static void assert_ended(Fixture *f, const char *how) {
    comm_detach(f->comm);
    assert_string_equal(getenv("MOCK_NCCL_ENDED"), how);
}

static void assert_wait_abandons(Fixture *f, const char *cause) {
    assert_int_equal(comm_wait(f->comm, &f->error), MARQ_FAILED);
    assert_message_has(&f->error, cause);
    assert_true(comm_abandoned(f->comm));
    assert_true(f->gpu.device.forsaken);
    f->comm->abandoned = f->gpu.device.forsaken =
        false; /* or the other tests would end with the job */
    assert_ended(f, "aborted");
}

static void separate_gpus_use_nccl(void **state) {
    Fixture *f = *state;
    attach_soundly(f, MARQ_REDUCE_AUTO);
    assert_non_null(getenv("NCCL_DEBUG_FILE"));
    assert_ended(f, "destroyed");
}

static void nccl_can_be_forced_on_a_shared_gpu(void **state) {
    Fixture *f = *state;
    memset(f->gpu.device.uuid, 9, sizeof f->gpu.device.uuid);
    attach_soundly(f, MARQ_REDUCE_NCCL);
    assert_true(comm_shares_gpu(f->comm));
}

static void without_nccl_on_one_rank_all_use_mpi(void **state) {
    Fixture *f = *state;
    set_fault(f, "start", 0);
    assert_int_equal(attach(f, MARQ_REDUCE_NCCL), MARQ_FAILED);
    assert_message_has(&f->error, "NCCL failed to start");
    assert_int_equal(attach(f, MARQ_REDUCE_AUTO), MARQ_OK);
    assert_string_equal(comm_transport(f->comm), "mpi");
    check_device_collectives(f);
}

static void a_failure_to_join_is_agreed(void **state) {
    Fixture *f = *state;
    set_fault(f, "join", 1);
    assert_int_equal(attach(f, MARQ_REDUCE_AUTO), MARQ_FAILED);
    assert_message_has(&f->error, "connect the ranks: system error. The cable is out");
    assert_false(comm_abandoned(f->comm));
}

static void later_failures_abandon_the_job(void **state) {
    Fixture *f = *state;
    const char *steps[] = {"sum", "background"};
    for (int i = 0; i < 2; i++) {
        attach_soundly(f, MARQ_REDUCE_AUTO);
        set_fault(f, steps[i], f->rank);
        comm_device_sum(f->comm, &(double){1}, 1);
        assert_wait_abandons(f, "The cable is out");
    }
}

static void only_collectives_time_out(void **state) {
    Fixture *f = *state;
    setenv("MARQ_NCCL_TIMEOUT", f->rank == 1 ? "10m" : "1", 1);
    assert_int_equal(attach(f, MARQ_REDUCE_AUTO), MARQ_BAD_INPUT);
    assert_message_has(&f->error, "'10m'");

    setenv("MARQ_NCCL_TIMEOUT", "1", 1);
    attach_soundly(f, MARQ_REDUCE_AUTO);
    f->gpu.busy_until = clock_seconds() + 1.2;
    assert_int_equal(comm_wait(f->comm, &f->error), MARQ_OK);
    f->gpu.busy_until = clock_seconds() + 60;
    comm_device_sum(f->comm, &(double){1}, 1);
    assert_wait_abandons(f, "MARQ_NCCL_TIMEOUT");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RANKS_TEST(separate_gpus_use_nccl),
        RANKS_TEST(nccl_can_be_forced_on_a_shared_gpu),
        RANKS_TEST(without_nccl_on_one_rank_all_use_mpi),
        RANKS_TEST(a_failure_to_join_is_agreed),
        RANKS_TEST(later_failures_abandon_the_job),
        RANKS_TEST(only_collectives_time_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
