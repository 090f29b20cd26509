/* Runs a target without libFuzzer: `PROGRAM ROUNDS FILE...` gives it each file, and so many seeded
 * mutations of it. */
#include <string.h>

#include "core/random.h"
#include "fuzz.h"

enum { MOST_BYTES = 4096, MOST_CHANGES = 4 };

static size_t mutate(uint8_t *bytes, size_t size, uint64_t bits) {
    static const char TELLING[] = "0019\n\n \t,;:\"%#-.e\r\xFF";
    size_t at = (bits >> 32) % size, length = (bits >> 16 & 0xFFFF) % (size - at) % 16 + 1;
    uint8_t value = bits >> 8 & 0xFF;
    if (bits % 8 < 3)
        bytes[at] = TELLING[value % sizeof TELLING];
    else if (bits % 8 < 5)
        bytes[at] = value;
    else if (bits % 8 == 5 && size + length <= MOST_BYTES)
        return memmove(bytes + at + length, bytes + at, size - at), size + length;
    else if (bits % 8 == 6)
        return memmove(bytes + at, bytes + at + length, size - at - length), size - length;
    return bits % 32 == 7 ? at : size;
}

static void run_seed(const char *path, uint64_t rounds) {
    uint8_t seed[MOST_BYTES], bytes[MOST_BYTES];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t whole = fread(seed, 1, sizeof seed, file);
    REQUIRE(whole > 0 && fclose(file) == 0);
    for (uint64_t round = 0; round <= rounds; round++) {
        size_t size = whole;
        memcpy(bytes, seed, size);
        for (uint64_t i = 0; round > 0 && i <= round % MOST_CHANGES && size > 0; i++)
            size = mutate(bytes, size, random_bits((Random){.seed = round}, whole + i));
        (void)LLVMFuzzerTestOneInput(bytes, size);
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc > 2);
    for (int i = 2; i < argc; i++)
        run_seed(argv[i], strtoull(argv[1], NULL, 10));
    return 0;
}
