/* A report is written to memory and handed to the caller whole. */
#ifndef PQPOOL_REPORT_OUTPUT_H
#define PQPOOL_REPORT_OUTPUT_H

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    FILE *stream; /* NULL when out of memory */
    char *text;
    size_t size;
} output;

static inline bool output_open(output *out) {
    *out = (output){0};
    out->stream = open_memstream(&out->text, &out->size);
    return out->stream != NULL;
}

/* NULL if memory ran out at any point. */
static inline char *output_close(output *out, pqpool_error *err) {
    const bool written = out->stream && !ferror(out->stream);
    if (out->stream && fclose(out->stream) == 0 && written && out->text) {
        return out->text;
    }
    free(out->text);
    error_no_memory(err);
    return NULL;
}

#endif
