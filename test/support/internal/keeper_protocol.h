/* The packets between keeper.c and programs/keeper.c, on the latter's standard input. */
#ifndef SUPPORT_INTERNAL_KEEPER_PROTOCOL_H
#define SUPPORT_INTERNAL_KEEPER_PROTOCOL_H

#define KEEPER_LOG "log"

/* The keeper's first packet. */
typedef struct {
    char directory[64];
    int port;
} keeper_place;

typedef enum {
    KEEPER_START, /* run `command`; `signal` is what ends it quickly and cleanly */
    KEEPER_WAIT,  /* send `signal`, which may be 0, and reply once the command has ended */
    KEEPER_LOOK,  /* only reply */
    KEEPER_QUIT   /* clean up, then reply */
} keeper_verb;

typedef struct {
    keeper_verb verb;
    int signal;
    char command[4096];
} keeper_request;

typedef enum { COMMAND_RUNNING, COMMAND_SUCCEEDED, COMMAND_FAILED } keeper_reply;

#endif
