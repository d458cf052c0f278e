/* Apart from basics.h, since the unit tests use the library's own. */
#ifndef SUPPORT_COUNT_OF_H
#define SUPPORT_COUNT_OF_H

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#endif
