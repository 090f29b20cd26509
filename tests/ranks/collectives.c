/* Collectives on host memory and through staging, on any number of ranks of one host. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "mpi/cores.h"
#include "mpi/launcher.h"
#include "tests/ranks/support.h"

enum { MAX_RANKS = 8, MAX_COUNT = 64 };

static void ranks_know_their_place(void **state) {
    Fixture *f = *state;
    assert_int_equal(f->size, environment_count("EXPECTED_RANKS"));
    assert_int_equal(comm_local_size(f->comm), f->size);
    assert_int_equal(comm_local_rank(f->comm), f->rank);

    Comm *lone = NULL;
    assert_int_equal(comm_open(&lone, true, &f->error), MARQ_OK);
    assert_int_equal(comm_size(lone), 1);
    comm_close(lone);
}

static void threads_do_not_outnumber_cores(void **state) {
    Fixture *f = *state;
    static int mine[MAX_CORES];
    static double used[MAX_CORES];
    cores_allowed(mine);
    for (int core = 0; core < MAX_CORES; core++)
        used[core] = mine[core];
    f->comm->piece_bytes = sizeof used;
    comm_reduce(f->comm, used, MAX_CORES, COMM_MAX);
    double cores = 0, threads = comm_cores(f->comm);
    for (int core = 0; core < MAX_CORES; core++)
        cores += used[core];
    assert_true(threads >= 1);
    comm_reduce(f->comm, &threads, 1, COMM_SUM);
    assert_true(threads <= fmax(cores, f->size));
}

/* Of mixed signs and magnitudes, so that the order of a sum shows in its last bits. */
static double term(int rank, int index) {
    return sin(1 + 7.0 * rank + 13.0 * index) * pow(10, (3 * rank + index) % 7);
}

static void check_reduction(Fixture *f, int count, CommOperation operation) {
    double values[MAX_COUNT + 1], all[MAX_RANKS * MAX_COUNT];
    for (int i = 0; i <= count; i++)
        values[i] = term(f->rank, i);
    comm_reduce(f->comm, values, count, operation);
    assert_true(values[count] == term(f->rank, count));
    for (int i = 0; i < count; i++) {
        double sum = 0, low = INFINITY, high = -INFINITY;
        for (int rank = 0; rank < f->size; rank++) {
            sum += term(rank, i);
            low = fmin(low, term(rank, i));
            high = fmax(high, term(rank, i));
        }
        if (operation == COMM_SUM)
            assert_true(fabs(values[i] - sum) <= 1e-14 * fmax(high, -low));
        else
            assert_true(values[i] == (operation == COMM_MIN ? low : high));
    }
    comm_gather(f->comm, values, count * sizeof *values, all);
    for (int rank = 0; rank < f->size; rank++)
        assert_memory_equal(all + rank * count, values, count * sizeof *values);
}

static void reductions_give_every_rank_the_same_bits(void **state) {
    for (int count = 0; count <= MAX_COUNT; count += 1 + count / 6)
        for (int operation = COMM_SUM; operation <= COMM_MAX; operation++)
            check_reduction(*state, count, (CommOperation)operation);
}

/* Long enough to be halved at every step, and at only the first. */
static void long_sums_are_exact_and_the_same_everywhere(void **state) {
    Fixture *f = *state;
    enum { LONGEST = 10007 };
    static double whole[LONGEST + 1], rounded[LONGEST], first[LONGEST];
    f->comm->piece_bytes = sizeof rounded;
    for (int count = 501; count <= LONGEST; count += LONGEST - 501) {
        for (int i = 0; i < count; i++)
            whole[i] = i * (f->rank + 1), rounded[i] = term(f->rank, i);
        whole[count] = -1;
        comm_reduce(f->comm, whole, count, COMM_SUM);
        for (int i = 0; i <= count; i++)
            assert_true(2 * whole[i] == (i < count ? i * f->size * (f->size + 1) : -2));
        comm_reduce(f->comm, rounded, count, COMM_SUM);
        memcpy(first, rounded, sizeof first);
        comm_broadcast(f->comm, first, sizeof first);
        assert_memory_equal(first, rounded, count * sizeof *first);
    }
}

static void zeros_and_nans_have_the_same_bits_everywhere(void **state) {
    Fixture *f = *state;
    for (int operation = COMM_SUM; operation <= COMM_MAX; operation++) {
        double values[] = {f->rank % 2 ? 0.0 : -0.0, f->rank % 2 ? NAN : 1, f->rank ? -NAN : NAN};
        double first[3];
        comm_reduce(f->comm, values, 3, (CommOperation)operation);
        memcpy(first, values, sizeof first);
        comm_broadcast(f->comm, first, sizeof first);
        assert_memory_equal(first, values, sizeof first);
    }
}

static void a_nan_on_one_rank_reaches_every_sum(void **state) {
    Fixture *f = *state;
    double value = f->rank == f->size - 1 ? NAN : 1;
    comm_reduce(f->comm, &value, 1, COMM_SUM);
    assert_true(isnan(value));
}

static void bytes_are_gathered_and_broadcast(void **state) {
    Fixture *f = *state;
    for (int bytes = 0; bytes <= 2 * SMALL_PIECE + 1; bytes += 1 + bytes % 2 * 2) {
        unsigned char mine[3 * SMALL_PIECE], all[MAX_RANKS * sizeof mine] = {0};
        for (int i = 0; i <= bytes; i++)
            mine[i] = (unsigned char)(i + 31 * f->rank);
        comm_gather(f->comm, mine, bytes, all);
        comm_broadcast(f->comm, mine, bytes);
        for (int i = 0; i < bytes * f->size; i++)
            assert_int_equal(all[i], (i % bytes + 31 * (i / bytes)) % 256);
        assert_memory_equal(mine, all, bytes);
        assert_int_equal(all[bytes * f->size], 0);
        assert_int_equal(mine[bytes], (bytes + 31 * f->rank) % 256);
    }
}

static void uneven_and_empty_shares_are_gathered(void **state) {
    Fixture *f = *state;
    char mine[2 * SMALL_PIECE], all[MAX_RANKS * sizeof mine] = {0}, expected[sizeof all] = {0};
    const size_t shares[MAX_RANKS] = {3, 0, sizeof mine, 1, SMALL_PIECE + 1};
    memset(mine, 'a' + f->rank, sizeof mine);
    comm_gather(f->comm, shares[f->rank] ? mine : NULL, shares[f->rank], all);
    for (int rank = 0; rank < f->size; rank++)
        memset(expected + strlen(expected), 'a' + rank, shares[rank]);
    assert_string_equal(all, expected);
}

static void a_broadcast_passes_2_gib(void **state) {
    Fixture *f = *state;
    Comm *comm = NULL;
    assert_int_equal(comm_open(&comm, false, &f->error), MARQ_OK);
    int64_t last = (INT64_C(1) << 31) + 4;
    char *data = TAKE(&f->gpu.memory, char, last + 1);
    assert_int_equal(arena_check(&f->gpu.memory, &f->error), MARQ_OK);
    data[0] = data[last] = (char)(7 + f->rank);
    comm_broadcast(comm, data, last + 1);
    assert_true(data[0] == 7 && data[last] == 7);
    comm_close(comm);
}

static void offsets_have_64_bits(void **state) {
    Fixture *f = *state;
    int64_t unit = INT64_C(1) << 33, before = -1, total = -1;
    comm_offsets(f->comm, (f->rank + 1) * unit, &before, &total);
    assert_int_equal(before, unit / 2 * f->rank * (f->rank + 1));
    assert_int_equal(total, unit / 2 * f->size * (f->size + 1));
}

static void the_lowest_failure_is_agreed(void **state) {
    Fixture *f = *state;
    assert_int_equal(comm_agree(f->comm, MARQ_OK, &f->error), MARQ_OK);
    for (int first = 0; first < f->size; first++) {
        marq_status status = MARQ_OK;
        if (f->rank >= first)
            status = f->rank == first ? BAD_INPUT(&f->error, "first") : FAILURE(&f->error, "later");
        assert_int_equal(comm_agree(f->comm, status, &f->error), MARQ_BAD_INPUT);
        assert_string_equal(f->error.message, "first");
    }
}

static void check_mpi_transport(Fixture *f, marq_reduce reduce, bool shared) {
    f->gpu.opaque = !f->gpu.device.is_host;
    assert_int_equal(attach(f, reduce), MARQ_OK);
    assert_string_equal(comm_transport(f->comm), f->size == 1 ? "none" : "mpi");
    assert_int_equal(comm_shares_gpu(f->comm), shared);
    check_device_collectives(f);
}

static void hosts_use_mpi_without_copies(void **state) {
    Fixture *f = *state;
    f->gpu.device.is_host = true;
    memset(f->gpu.device.uuid, 0, sizeof f->gpu.device.uuid);
    check_mpi_transport(f, MARQ_REDUCE_NCCL, false);
    assert_null(f->comm->staging);
}

static void one_shared_gpu_makes_all_ranks_stage(void **state) {
    Fixture *f = *state;
    if (f->rank >= f->size - 2)
        memset(f->gpu.device.uuid, 9, sizeof f->gpu.device.uuid);
    check_mpi_transport(f, MARQ_REDUCE_AUTO, f->size > 1);
}

static void cpus_and_gpus_mix(void **state) {
    Fixture *f = *state;
    f->gpu.device.is_host = f->rank % 2;
    check_mpi_transport(f, MARQ_REDUCE_AUTO, false);
}

static void a_broken_gpu_hangs_no_rank(void **state) {
    Fixture *f = *state;
    check_mpi_transport(f, MARQ_REDUCE_MPI, false);
    f->gpu.broken = f->rank == f->size - 1;
    comm_device_sum(f->comm, f->gpu.device.allocate(&f->gpu.device, 12 * sizeof(double)), 12);
    assert_int_equal(comm_agree(f->comm, comm_wait(f->comm, &f->error), &f->error), MARQ_FAILED);
    assert_message_has(&f->error, "fell off the bus");
}

static void a_wait_lasts_until_the_device_is_idle(void **state) {
    Fixture *f = *state;
    assert_int_equal(attach(f, MARQ_REDUCE_MPI), MARQ_OK);
    f->gpu.busy_until = clock_seconds() + 0.05;
    assert_int_equal(comm_wait(f->comm, &f->error), MARQ_OK);
    assert_true(clock_seconds() >= f->gpu.busy_until);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RANKS_TEST(ranks_know_their_place),
        RANKS_TEST(threads_do_not_outnumber_cores),
        RANKS_TEST(reductions_give_every_rank_the_same_bits),
        RANKS_TEST(long_sums_are_exact_and_the_same_everywhere),
        RANKS_TEST(zeros_and_nans_have_the_same_bits_everywhere),
        RANKS_TEST(a_nan_on_one_rank_reaches_every_sum),
        RANKS_TEST(bytes_are_gathered_and_broadcast),
        RANKS_TEST(uneven_and_empty_shares_are_gathered),
        RANKS_TEST(a_broadcast_passes_2_gib),
        RANKS_TEST(offsets_have_64_bits),
        RANKS_TEST(the_lowest_failure_is_agreed),
        RANKS_TEST(hosts_use_mpi_without_copies),
        RANKS_TEST(one_shared_gpu_makes_all_ranks_stage),
        RANKS_TEST(cpus_and_gpus_mix),
        RANKS_TEST(a_broken_gpu_hangs_no_rank),
        RANKS_TEST(a_wait_lasts_until_the_device_is_idle),
    };
    /* It takes 2 GiB on every rank but the first. */
    if (environment_count("EXPECTED_RANKS") > 2)
        cmocka_set_skip_filter("*_2_gib");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
