/* Builds a message in the wire format of Protocol Buffers. */
#ifndef MARQ_IO_PROTOBUF_H
#define MARQ_IO_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}, and the caller frees `bytes`. Without memory it is `failed` and takes no more. */
typedef struct {
    unsigned char *bytes;
    size_t size, room;
    bool failed;
} Protobuf;

void protobuf_integer(Protobuf *message, int field, int64_t value);
void protobuf_text(Protobuf *message, int field, const char *text);

/* What is added between these two is the content of one field: a message, or plain bytes. */
size_t protobuf_open(Protobuf *message, int field);
void protobuf_close(Protobuf *message, size_t opened);
/* The lowest `count` bytes, the least significant first. */
void protobuf_bytes(Protobuf *message, uint64_t bits, int count);

#endif
