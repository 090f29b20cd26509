/* Groups and the work queue, on any number of ranks. */
#include "mpi/queue.h"

#include <stdlib.h>

#include "tests/ranks/support.h"

/* The long results are past any MPI's limit for sending without the receiver. */
enum { JOBS = 700, LONG_RESULT = 50000 };

typedef struct {
    int received[JOBS];
    double costs[JOBS];
} Receipts;

static size_t result_count(int64_t job) {
    return job % 50 == 0 ? LONG_RESULT : 1 + (size_t)job % 7;
}

static void receive(void *user, const void *result, size_t bytes) {
    const int64_t *words = result;
    assert_int_equal(bytes, result_count(words[0]) * sizeof *words);
    assert_int_equal(words[bytes / sizeof *words - 1], words[0]);
    ((Receipts *)user)->received[words[0]]++;
}

static void finish(Queue *queue, int64_t job) {
    int64_t *words = calloc(result_count(job), sizeof *words);
    assert_non_null(words);
    words[0] = words[result_count(job) - 1] = job;
    queue_give(queue, words, result_count(job) * sizeof *words);
}

static Queue *open_queue(Fixture *f, Receipts *receipts, int64_t count, int ranks, int64_t dealt) {
    *receipts = (Receipts){0};
    for (int job = 0; job < JOBS; job++)
        receipts->costs[job] = JOBS - job;
    Work work = {count,   receipts->costs, ranks, dealt, LONG_RESULT * sizeof(int64_t),
                 receive, receipts};
    Queue *queue = NULL;
    assert_int_equal(queue_open(f->comm, &work, &queue, &f->error), MARQ_OK);
    return queue;
}

/* Returns how many jobs this rank did. */
static int work_off(Queue *queue) {
    int done = 0;
    for (int64_t job, last = -1; (job = queue_take(queue)) >= 0; last = job, done++) {
        assert_true(job > last);
        finish(queue, job);
    }
    return done;
}

static void assert_each_once(const Fixture *f, const Receipts *receipts, int64_t count) {
    for (int job = 0; job < JOBS; job++)
        assert_int_equal(receipts->received[job], f->rank == 0 && job < count);
}

static void every_job_is_done_once(void **state) {
    Fixture *f = *state;
    const int64_t counts[] = {0, 1, 2, 5, JOBS}, hands[] = {1, 3, JOBS};
    for (int ranks = 1; ranks <= f->size; ranks++)
        for (int c = 0; c < 5 * 3 && f->size % ranks == 0; c++) {
            Receipts receipts;
            Queue *queue = open_queue(f, &receipts, counts[c % 5], ranks, hands[c / 5]);
            int done = f->rank % ranks == 0 ? work_off(queue) : 1;
            assert_false(queue_close(queue));
            assert_true(done > 0 || counts[c % 5] < f->size);
            assert_each_once(f, &receipts, counts[c % 5]);
        }
}

static void others_take_the_work_while_rank_0_is_busy(void **state) {
    Fixture *f = *state;
    Receipts receipts;
    Queue *queue = open_queue(f, &receipts, JOBS, 1, 1);
    if (f->rank == 0 && f->size > 1) {
        assert_int_equal(queue_take(queue), 0);
        while (!receipts.received[JOBS - 1])
            assert_false(queue_attend(queue));
        finish(queue, 0);
        assert_int_equal(queue_take(queue), -1);
    } else {
        work_off(queue);
    }
    assert_false(queue_close(queue));
    assert_each_once(f, &receipts, JOBS);
}

static void a_halt_on_any_rank_reaches_all_and_loses_no_result(void **state) {
    Fixture *f = *state;
    for (int halter = 0; halter < f->size; halter++) {
        Receipts receipts;
        Queue *queue = open_queue(f, &receipts, JOBS, 1, 1);
        finish(queue, f->rank);
        if (f->rank == halter)
            queue_halt(queue);
        while (!queue_attend(queue))
            continue;
        assert_int_equal(queue_take(queue), -1);
        assert_true(queue_close(queue));
        assert_each_once(f, &receipts, f->size);
    }
}

static void a_group_sums_over_its_own_ranks(void **state) {
    Fixture *f = *state;
    int ranks = f->size % 2 ? f->size : 2, first = f->rank - f->rank % ranks;
    Comm *group = NULL;
    assert_int_equal(comm_split(f->comm, ranks, &group, &f->error), MARQ_OK);
    assert_int_equal(comm_rank(group), f->rank - first);
    assert_int_equal(comm_local_rank(group), f->rank);
    double sum = f->rank;
    comm_reduce(group, &sum, 1, COMM_SUM);
    assert_true(2 * sum == ranks * (2 * first + ranks - 1));
    comm_close(group);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RANKS_TEST(every_job_is_done_once),
        RANKS_TEST(others_take_the_work_while_rank_0_is_busy),
        RANKS_TEST(a_halt_on_any_rank_reaches_all_and_loses_no_result),
        RANKS_TEST(a_group_sums_over_its_own_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
