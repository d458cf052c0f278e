/* Splits options text into keys and values. */
#ifndef PQPOOL_CONFIG_PARSER_H
#define PQPOOL_CONFIG_PARSER_H

#include <pqpool.h>

enum { KEY_SIZE = 64 };

typedef struct {
    const char *next;
    int next_line;
    /* The pair read last. The key is empty at the end of the text. */
    int line;
    char key[KEY_SIZE];
    char *value;
    char secret_before[KEY_SIZE]; /* a key earlier on this line whose value may be a password */
} parser;

/* `scratch` holds each value in turn, and is as large as `text`. */
parser parser_start(const char *text, char *scratch);

pqpool_status parser_next(parser *input, pqpool_error *err);

#endif
