/* LZF, the compression that h5py brings along and that HDF5 itself lacks. */
#ifndef MARQ_IO_LZF_H
#define MARQ_IO_LZF_H

#include <stddef.h>
#include <stdint.h>

enum { LZF_FILTER = 32000 };

/* Returns the unpacked size, or 0 if the data is damaged. `to` may be NULL, to learn that size. */
size_t lzf_unpack(const uint8_t *from, size_t size, uint8_t *to);

/* Lets HDF5 read such chunks, unless it can already. */
void lzf_register(void);

#endif
