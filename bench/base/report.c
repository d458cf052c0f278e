#include "base/report.h"

#include "base/program.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ROWS = 64, MOST_COLUMNS = 16, NOTE_WIDTH = 100 };

typedef struct {
    const char *key;
    const char *shown;
    bool numeric;
    double number;
} cell;

static struct {
    const char *id;
    const char *title;
    const char *note;
    cell cells[MOST_ROWS][MOST_COLUMNS];
    int rows;
    int columns;
    int next_column;
} table;

static bool json;
static int tables_printed;

static void print_json_string(const char *value) {
    putchar('"');
    for (; *value != '\0'; value++) {
        const bool plain = (unsigned char)*value >= ' ' && *value != '"' && *value != '\\';
        printf(plain ? "%c" : "\\u%04x", *value);
    }
    putchar('"');
}

static void print_json_member(const char *before, const cell *member) {
    printf("%s\"%s\": ", before, member->key);
    if (!member->numeric) {
        print_json_string(member->shown);
    } else if (isfinite(member->number)) {
        printf("%.6g", member->number);
    } else {
        printf("null");
    }
}

static void print_json_table(void) {
    print_json_member(tables_printed > 0 ? ",\n  {" : "\n  {",
                      &(cell){.key = "id", .shown = table.id});
    print_json_member(", ", &(cell){.key = "title", .shown = table.title});
    print_json_member(",\n   ", &(cell){.key = "note", .shown = table.note});
    printf(",\n   \"rows\": [");
    for (int row = 0; row < table.rows; row++) {
        printf("%s\n    {", row > 0 ? "," : "");
        for (int column = 0; column < table.columns; column++) {
            print_json_member(column > 0 ? ", " : "", &table.cells[row][column]);
        }
        printf("}");
    }
    printf("]}");
}

static void print_wrapped(const char *words) {
    while (*words != '\0') {
        size_t length = strlen(words);
        if (length > NOTE_WIDTH) {
            const char *space = memrchr(words, ' ', NOTE_WIDTH);
            length = space != NULL ? (size_t)(space - words) : length;
        }
        printf("%.*s\n", (int)length, words);
        words += length + (words[length] == ' ');
    }
}

/* Row -1 is the headings. */
static void print_text_row(int row, const int *widths) {
    for (int column = 0; column < table.columns; column++) {
        const cell *first = &table.cells[0][column];
        char shown[256];
        snprintf(shown, sizeof shown, "%s", row < 0 ? first->key : table.cells[row][column].shown);
        for (char *gap = shown; row < 0 && (gap = strchr(gap, '_')) != NULL;) {
            *gap = ' ';
        }
        const int left_aligned = column + 1 < table.columns ? -widths[column] : 0;
        printf("  %*s", first->numeric ? widths[column] : left_aligned, shown);
    }
    putchar('\n');
}

static void print_text_table(void) {
    int widths[MOST_COLUMNS] = {0};
    for (int column = 0; column < table.columns; column++) {
        widths[column] = (int)strlen(table.cells[0][column].key);
        for (int row = 0; row < table.rows; row++) {
            const int width = (int)strlen(table.cells[row][column].shown);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    printf("\n== %s\n", table.title);
    print_wrapped(table.note);
    for (int row = -1; row < table.rows; row++) {
        print_text_row(row, widths);
    }
}

void report_begin(bool as_json, const fact *facts, int count) {
    json = as_json;
    progress_clear();
    for (int i = 0; i < count; i++) {
        if (json) {
            print_json_member(i > 0 ? ",\n  " : "{\"facts\": {\n  ",
                              &(cell){.key = facts[i].name, .shown = facts[i].value});
        } else {
            printf("%-14s%s\n", facts[i].name, facts[i].value);
        }
    }
    printf("%s", json ? "},\n \"tables\": [" : "");
    fflush(stdout);
}

void report_end(void) {
    if (json) {
        printf("],\n \"errors\": %d}\n", error_count());
    }
    fflush(stdout);
}

void table_begin(const char *id, const char *title, const char *note) {
    table.id = id;
    table.title = title;
    table.note = note;
    table.rows = 0;
    table.columns = 0;
}

void table_remark(const char *sentence) {
    table.note = format("%s %s", table.note, sentence);
}

static void add_cell(cell added) {
    if (table.rows == MOST_ROWS || table.next_column == MOST_COLUMNS) {
        fail("the table \"%s\" is too large", table.title);
    }
    table.cells[table.rows][table.next_column++] = added;
}

void cell_text(const char *key, const char *value) {
    add_cell((cell){.key = key, .shown = value});
}

void cell_detail(const char *key, const char *value) {
    if (json) {
        cell_text(key, value);
    }
}

/* Three digits are all that a benchmark has. */
static const char *rounded(double value) {
    if (!isfinite(value)) {
        return "-";
    }
    if (value == floor(value) && fabs(value) <= 1e4) {
        return format("%.0f", value);
    }
    const double unit = fabs(value) >= 1e6 ? 1e6 : fabs(value) >= 1e4 ? 1e3 : 1;
    const double size = fabs(value / unit);
    const int decimals = (size < 100) + (size < 10) + (size < 0.1);
    return format("%.*f%s", decimals, value / unit, unit == 1e6 ? "M" : unit == 1e3 ? "k" : "");
}

void cell_number(const char *key, double value) {
    add_cell((cell){.key = key, .shown = rounded(value), .numeric = true, .number = value});
}

void row_end(void) {
    table.columns = table.next_column;
    table.next_column = 0;
    table.rows++;
}

void table_end(void) {
    progress_clear();
    if (json) {
        print_json_table();
    } else {
        print_text_table();
    }
    tables_printed++;
    fflush(stdout);
}
