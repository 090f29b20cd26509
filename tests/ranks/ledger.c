/* The split of time, with a mock GPU. Only lower bounds are checked, which no load can break. */
#include "core/clock.h"
#include "tests/ranks/support.h"

static const double NAP = 0.02;

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * NAP)}, NULL);
}

static double total(const Spending *spending) {
    double sum = 0;
    for (int a = 0; a < ACTIVITY_COUNT; a++)
        sum += spending->seconds[a];
    return sum;
}

static void collectives_are_communication_only_in_training(void **state) {
    Fixture *f = *state;
    ledger_restart(f->comm, ACTIVITY_INPUT);
    nap();
    comm_reduce(f->comm, &(double){1}, 1, COMM_SUM);
    assert_true(ledger_read(f->comm).seconds[ACTIVITY_COMMUNICATION] == 0);
    assert_int_equal(ledger_turn(f->comm, ACTIVITY_COMPUTE), ACTIVITY_INPUT);
    comm_reduce(f->comm, &(double){1}, 1, COMM_SUM);
    assert_int_equal(ledger_wait_number(f->comm), 0);
    nap();
    Spending spending = ledger_read(f->comm);
    assert_true(spending.seconds[ACTIVITY_COMMUNICATION] > 0);
    assert_true(spending.seconds[ACTIVITY_INPUT] >= NAP);
    assert_true(spending.seconds[ACTIVITY_COMPUTE] >= NAP);
}

/* The host queues both parts at once, and the GPU is busy for a nap with each. */
static void queue_round(Fixture *f) {
    ledger_begin_round(f->comm);
    f->gpu.busy_until = clock_seconds() + NAP;
    ledger_turn(f->comm, ACTIVITY_SOLVING);
    f->gpu.busy_until = fmax(f->gpu.busy_until, clock_seconds()) + NAP;
    ledger_turn(f->comm, ACTIVITY_COMPUTE);
    assert_int_equal(comm_wait(f->comm, &f->error), MARQ_OK);
    ledger_end_round(f->comm);
}

static void a_gpus_work_counts_for_what_queued_it(void **state) {
    Fixture *f = *state;
    assert_int_equal(attach(f, MARQ_REDUCE_MPI), MARQ_OK);
    double start = clock_seconds();
    ledger_restart(f->comm, ACTIVITY_COMPUTE);
    queue_round(f);
    Spending timed = ledger_read(f->comm);
    assert_true(timed.seconds[ACTIVITY_COMPUTE] >= NAP && timed.seconds[ACTIVITY_SOLVING] >= NAP);
    assert_true(timed.sampled_seconds == 0);

    f->comm->ledger.next_timed = INFINITY;
    queue_round(f);
    Spending both = ledger_read(f->comm);
    assert_true(both.sampled_seconds >= 2 * NAP);
    assert_true(both.seconds[ACTIVITY_SOLVING] > timed.seconds[ACTIVITY_SOLVING]);
    assert_true(total(&both) >= 4 * NAP && total(&both) <= clock_seconds() - start);
}

static void what_is_lumped_counts_as_compute(void **state) {
    Fixture *f = *state;
    ledger_restart(f->comm, ACTIVITY_SOLVING);
    nap();
    ledger_lump(f->comm, ACTIVITY_SOLVING);
    Spending spending = ledger_read(f->comm);
    assert_true(spending.lumped[ACTIVITY_SOLVING] && spending.seconds[ACTIVITY_SOLVING] == 0);
    assert_true(spending.seconds[ACTIVITY_COMPUTE] >= NAP);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RANKS_TEST(collectives_are_communication_only_in_training),
        RANKS_TEST(a_gpus_work_counts_for_what_queued_it),
        RANKS_TEST(what_is_lumped_counts_as_compute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
