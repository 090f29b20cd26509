/* Recognises formats that have no reader, so that none is taken for a table. */
#include <string.h>

#include "io/reader.h"

static const struct {
    const char *start, *name;
} SIGNATURES[] = {
    {"PK\x03\x04", "a ZIP archive, such as an Excel workbook or a NumPy .npz file"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook or another Office document"},
    {"MATLAB 5.0 MAT", "a MATLAB file that was saved without -v7.3"},
    {"PAR1\x15", "a Parquet file"},
    {"BZh91AY", "packed with bzip2"},
    {"\xFD\x37zXZ", "packed with xz"},
    {"\x28\xB5\x2F\xFD", "packed with zstd"},
    {"%PDF-", "a PDF document"},
    {"<?xml", "XML"},
    {"<!DOCTYPE", "a web page"},
    {"<html", "a web page"},
    {"{\"", "JSON"},
    {"{\n", "JSON"},
    {"[\n", "JSON"},
    {"[{", "JSON"},
    {"[[", "JSON"},
};

const char *foreign_format(const Input *input) {
    for (size_t i = 0; i < sizeof SIGNATURES / sizeof *SIGNATURES; i++)
        if (strncmp(input->bytes, SIGNATURES[i].start, strlen(SIGNATURES[i].start)) == 0)
            return SIGNATURES[i].name;
    return NULL;
}
