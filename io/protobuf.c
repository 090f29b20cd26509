#include "io/protobuf.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, WITH_LENGTH = 2 };

static void insert(Protobuf *message, size_t at, const void *bytes, size_t count) {
    if (!message->failed && message->size + count >= message->room) {
        message->room = 2 * (message->size + count) + 1;
        unsigned char *moved = realloc(message->bytes, message->room);
        message->bytes = moved ? moved : message->bytes;
        message->failed = !moved;
    }
    if (message->failed)
        return;
    memmove(message->bytes + at + count, message->bytes + at, message->size - at);
    memcpy(message->bytes + at, bytes, count);
    message->size += count;
}

static void insert_varint(Protobuf *message, size_t at, uint64_t value) {
    unsigned char bytes[10];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = value | 0x80;
    bytes[count++] = value;
    insert(message, at, bytes, count);
}

void protobuf_integer(Protobuf *message, int field, int64_t value) {
    insert_varint(message, message->size, field << 3 | VARINT);
    insert_varint(message, message->size, value);
}

void protobuf_text(Protobuf *message, int field, const char *text) {
    size_t opened = protobuf_open(message, field);
    insert(message, opened, text, strlen(text));
    protobuf_close(message, opened);
}

size_t protobuf_open(Protobuf *message, int field) {
    insert_varint(message, message->size, field << 3 | WITH_LENGTH);
    return message->size;
}

void protobuf_close(Protobuf *message, size_t opened) {
    insert_varint(message, opened, message->size - opened);
}

void protobuf_bytes(Protobuf *message, uint64_t bits, int count) {
    unsigned char bytes[sizeof bits];
    for (int i = 0; i < count; i++)
        bytes[i] = bits >> 8 * i;
    insert(message, message->size, bytes, count);
}
