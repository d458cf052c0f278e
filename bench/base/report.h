/* Tables on standard output, as text or as one JSON object. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include <stdbool.h>

typedef struct {
    const char *name;
    const char *value;
} fact;

void report_begin(bool as_json, const fact *facts, int count);
void report_end(void);

/* Every row of a table has the same keys, in the same order. They are also its headings. */
void table_begin(const char *id, const char *title, const char *note);
/* Adds a sentence to the note. */
void table_remark(const char *sentence);
void cell_text(const char *key, const char *value);
/* Only in JSON, being too wide for a terminal. */
void cell_detail(const char *key, const char *value);
/* NAN stands for a figure that could not be had. */
void cell_number(const char *key, double value);
void row_end(void);
void table_end(void);

#endif
