#include "report/table.h"

#include "base/utf8.h"

#include <stdio.h>
#include <time.h>
#include <utf8proc.h>

enum {
    MAX_CELL_BYTES = 100
};

static void add_time(struct buf *out, double ms, const char *format) {
    time_t seconds = (time_t)(ms / 1000);
    struct tm local;
    char text[64];
    if (seconds && localtime_r(&seconds, &local) && strftime(text, sizeof text, format, &local))
        buf_adds(out, text);
}

static void add_number(struct buf *out, double n, enum cell_kind kind) {
    if (kind == CELL_MINUTE || kind == CELL_SECOND)
        add_time(out, n, kind == CELL_MINUTE ? "%Y-%m-%d %H:%M" : "%m-%d %H:%M:%S");
    else if (kind == CELL_DURATION && n < 1e3)
        buf_addf(out, "%.0f ms", n);
    else if (kind == CELL_DURATION)
        buf_addf(out, "%.1f %s", n / (n < 1e5 ? 1e3 : 6e4), n < 1e5 ? "s" : "min");
    else if (kind == CELL_SHARE)
        buf_addf(out, "%.0f%%", n * 100);
    else
        buf_addf(out, kind == CELL_COST ? "$%.4f" : kind == CELL_PRICE ? "$%.10g" : "%.0f", n);
}

static char *cell_of(const struct column *column, const cJSON *row, const char *if_missing) {
    const cJSON *value = json_follow(row, column->key);
    AUTO_BUF(line);
    AUTO_BUF(cell);
    if (cJSON_IsNumber(value))
        add_number(&line, value->valuedouble, column->kind);
    else if (column->kind == CELL_TEXT)
        utf8_add_excerpt(&line, str_of(cJSON_GetStringValue(value)), MAX_CELL_BYTES);
    utf8_add_visible(&cell, line.len || cJSON_IsString(value) ? buf_str(&line) : str_of(if_missing));
    return buf_detach(&cell);
}

static size_t width_of(const char *text) {
    size_t width = 0;
    utf8proc_int32_t character;
    for (utf8proc_ssize_t len; *text && (len = utf8proc_iterate((const uint8_t *)text, -1, &character)) > 0;
         text += len)
        width += (size_t)utf8proc_charwidth(character);
    return width;
}

void table_print(const struct column *columns, const cJSON *first, const char *if_missing) {
    AUTO_STRINGS(cells);
    for (const struct column *column = columns; column->heading; column++)
        strings_add(&cells, column->heading);
    size_t count = cells.len;
    if (!first || !count)
        return;
    for (const cJSON *row = first; row; row = row->next)
        for (size_t i = 0; i < count; i++)
            strings_take(&cells, cell_of(&columns[i], row, if_missing));
    AUTO_FREE size_t *widths = xzalloc(count * sizeof *widths);
    for (size_t i = 0; i < cells.len; i++)
        widths[i % count] = GREATER(widths[i % count], width_of(cells.items[i]));
    for (char **row = cells.items; *row; row += count) {
        AUTO_BUF(line);
        for (size_t i = 0; i < count; i++) {
            int room = (int)(widths[i] - width_of(row[i])),
                before = columns[i].kind >= CELL_NUMBER ? room : 0;
            buf_addf(&line, "%*s%s%*s  ", before, "", row[i], room - before, "");
        }
        printf("%.*s\n", STR_ARGS(str_trim_end(buf_str(&line))));
    }
}
