/* What a store copies to a device, with host memory for that device's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "train/store.h"

typedef struct {
    Device device;
    char memory[8];
    int used, uploads;
} Card;

static void *allocate(Device *device, size_t bytes) {
    Card *card = (Card *)device;
    return &card->memory[card->used++];
}

static void upload(Device *device, void *to, const void *host, size_t bytes) {
    ((Card *)device)->uploads++;
}

static int mark(Device *device) {
    return ((Card *)device)->used;
}

static void release(Device *device, int kept) {
    ((Card *)device)->used = kept;
}

static void a_lenders_copies_serve_and_outlast_later_stores(void **state) {
    Card card = {.device = {.allocate = allocate, .upload = upload, .mark = mark, release}};
    const char shared = 1, own = 2;
    Store lender = store_open(&card.device);
    const void *placed = store_values(&lender, &shared, 1);
    for (int run = 1; run <= 3; run++) {
        Store store = store_open(&card.device);
        store.lender = &lender;
        assert_ptr_equal(store_values(&store, &shared, 1), placed);
        assert_ptr_not_equal(store_values(&store, &own, 1), placed);
        store_close(&store);
        assert_int_equal(card.uploads, 1 + run);
        assert_int_equal(card.used, 1);
    }
    store_close(&lender);
    assert_int_equal(card.used, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lenders_copies_serve_and_outlast_later_stores)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
