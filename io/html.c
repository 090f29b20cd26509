#include "io/html.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "io/number.h"
#include "io/words.h"

static const char REPLACEMENT[] = "\uFFFD";

static void put(Page *page, const char *markup) {
    (void)fputs(markup, page->stream);
}

static const char *entity(unsigned char c) {
    static const char SPECIAL[] = "&<>\"";
    static const char *const ENTITIES[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    const char *found = strchr(SPECIAL, c);
    if (found)
        return ENTITIES[found - SPECIAL];
    return c < ' ' && c != '\n' && c != '\t' ? REPLACEMENT : NULL;
}

/* XML has no place for control characters, nor for U+FFFE and U+FFFF. */
static void put_text(Page *page, const char *text, const char *end) {
    bool valid = is_utf8(text);
    for (; text < end; text++) {
        bool barred = strncmp(text, "\xEF\xBF", 2) == 0 && (text[2] & 0xFE) == 0xBE;
        const char *markup = barred || (*text & 0x80 && !valid) ? REPLACEMENT : entity(*text);
        if (markup)
            put(page, markup);
        else
            (void)putc(*text, page->stream);
        text += barred ? 2 : 0;
    }
}

static void put_count(Page *page, int64_t count) {
    char digits[NUMBER_SIZE];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int i = 0; i < length; i++)
        (void)fprintf(page->stream, "%s%c", i && (length - i) % 3 == 0 ? "," : "", digits[i]);
}

static void put_figure(Page *page, double value, bool padded) {
    double size = fabs(value);
    put(page, value < 0 ? "−" : "");
    if (!isfinite(value))
        put(page, isnan(value) ? "–" : "∞");
    else if (size >= 999.95 && size < 1e10)
        put_count(page, llround(size));
    else
        (void)fprintf(page->stream, padded && size > 0 ? "%#.4g" : "%.4g", size);
}

/* Returns the conversion's last character. */
static const char *convert(Page *page, const char *conversion, va_list *arguments) {
    if (*conversion == 's') {
        const char *text = va_arg(*arguments, const char *);
        put_text(page, text, text + strlen(text));
    } else if (*conversion == 'g' || *conversion == '#') {
        put_figure(page, va_arg(*arguments, double), *conversion == '#');
        return strchr(conversion, 'g');
    } else if (*conversion == 'f') {
        (void)fprintf(page->stream, "%g", round(10 * va_arg(*arguments, double)) / 10 + 0.0);
    } else if (*conversion == 'd') {
        (void)fprintf(page->stream, "%d", va_arg(*arguments, int));
    } else if (*conversion == 'l') {
        put_count(page, va_arg(*arguments, int64_t));
        return strchr(conversion, 'd');
    } else {
        (void)putc(*conversion, page->stream);
    }
    return conversion;
}

void html(Page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++)
        if (*format == '%')
            format = convert(page, format + 1, &arguments);
        else
            (void)putc(*format, page->stream);
    va_end(arguments);
}

/* A character's width goes with its first byte. Those of three bytes or more are mostly square. */
static double byte_width(unsigned char c) {
    if ((c & 0xC0) == 0x80)
        return 0;
    if (c >= 0xE0 || strchr("mwMW@%", c))
        return 1;
    if (strchr(" ijlft.,:;'|()[]/", c))
        return 0.35;
    return c >= 0x80 || (c >= 'A' && c <= 'Z') ? 0.75 : 0.6;
}

double html_width(const char *text) {
    double width = 0;
    while (*text)
        width += byte_width(*text++);
    return width;
}

void html_shortened(Page *page, const char *text, double ems) {
    const char *end = text + strlen(text), *head = text, *tail = end;
    if (html_width(text) <= ems) {
        put_text(page, text, end);
        return;
    }
    for (double room = (ems - 1) / 2; (room -= byte_width(*head)) >= 0;)
        head++;
    while (html_width(tail - 1) <= (ems - 1) / 2)
        tail--;
    while (*tail && byte_width(*tail) == 0)
        tail++;
    put_text(page, text, head);
    put(page, "…");
    put_text(page, tail, end);
}

void html_base64(Page *page, const unsigned char *bytes, size_t count) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < count; at += 3) {
        unsigned group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < count ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            (void)putc(at + i <= count ? DIGITS[group >> (18 - 6 * i) & 63] : '=', page->stream);
    }
}

void figure_open(Page *page, const char *id) {
    html(page, "<figure id=\"%s\">\n", id);
}

void figure_caption(Page *page, const char *title) {
    html(page, "<figcaption><b>Figure %d. %s.</b> ", ++page->figures, title);
}

void figure_close(Page *page) {
    put(page, "</figcaption></figure>\n");
}

void html_table_open(Page *page, const char *id, const char *title) {
    html(page, "<table id=\"%s\"><caption><b>Table %d. %s.</b> ", id, ++page->tables, title);
}

void html_table_head(Page *page, const char *const *headings) {
    put(page, "</caption>\n<thead><tr>");
    for (; *headings; headings++)
        html(page, "<th>%s</th>", *headings);
    put(page, "</tr></thead><tbody>\n");
}

void html_table_close(Page *page) {
    put(page, "</tbody></table>\n");
}
