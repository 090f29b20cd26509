#include "io/code_tables.h"

#include <string.h>

#include "io/number.h"

/* With these, a line stays within Fortran's 132 characters. */
static const int PER_LINE[] = {[TABLE_REAL] = 4, [TABLE_INTEGER] = 10, [TABLE_BYTE] = 20};

static void write_constant(const CodeTable *table, double value) {
    char numeral[NUMBER_SIZE];
    bool real = table->type == TABLE_REAL;
    (void)number_format(real ? blueprint_round(table->blueprint, value) : value, numeral);
    (void)fprintf(table->stream, "%s%s%s", numeral, real && !strpbrk(numeral, ".e") ? ".0" : "",
                  real ? table->spelling->suffix[table->blueprint->single] : "");
}

static void put(CodeTable *table, double value) {
    if (table->stream) {
        const Spelling *spelling = table->spelling;
        int64_t line = PER_LINE[table->type], at = table->next;
        int64_t statement =
            spelling->statement_lines ? spelling->statement_lines * line : table->size;
        if (at % statement == 0)
            spelling->open(table, smaller(statement, table->size - at));
        (void)fprintf(table->stream, "%s%s", at % statement ? "," : "",
                      at % line ? " " : spelling->line_end);
        write_constant(table, value);
        if ((at + 1) % statement == 0 || at + 1 == table->size)
            (void)fputs(spelling->close, table->stream);
    }
    table->next++;
}

static void put_all(CodeTable *table, const double *values, int count) {
    for (int i = 0; i < count; i++)
        put(table, values[i]);
}

typedef enum {
    CATEGORY_COUNTS,
    CELL_COUNTS,
    BLANKS,
    FIRST_WORDS,
    FILLS,
    CENTRES,
    SPREADS,
    OUTPUT_SPREADS,
    OUTPUT_SHIFTS,
    OUTPUT_CENTRES,
    FIRST_LAYERS,
    FAN_INS,
    WIDTHS,
    KINDS,
    SLOPES,
    AMPLITUDES,
    FIRST_WEIGHTS,
    WEIGHTS,
    FIRST_LETTERS,
    LETTERS,
    CONTENT_COUNT
} Content;

static void list_inputs(CodeTable *table, Content content) {
    const Blueprint *blueprint = table->blueprint;
    int word = blueprint->input_count + blueprint->value_count * (blueprint->classes ? 2 : 1);
    for (int i = 0; i < blueprint->input_count; i++) {
        const Port *port = &blueprint->inputs[i];
        int facts[] = {[CATEGORY_COUNTS] = port->category_count,
                       [CELL_COUNTS] = port->cells,
                       [BLANKS] = port_blank(port),
                       [FIRST_WORDS] = word};
        put(table, facts[content]);
        word += port->category_count;
    }
}

static void list_members(CodeTable *table, Content content) {
    const Model *model = table->blueprint->model;
    int inputs = model->network.inputs, outputs = model->network.outputs;
    for (int m = 0; m < model_members(model); m++) {
        const Model *member = model_member(model, m);
        const struct {
            const double *values;
            int count;
        } arrays[] = {[FILLS] = {member->fill, inputs},
                      [CENTRES] = {member->input_scaling.centre, inputs},
                      [SPREADS] = {member->input_scaling.spread, inputs},
                      [OUTPUT_SPREADS] = {member->output_scaling.spread, outputs},
                      [OUTPUT_CENTRES] = {model->output_scaling.centre, m == 0 ? outputs : 0},
                      [WEIGHTS] = {member->weights, member->network.weights}};
        put_all(table, arrays[content].values, arrays[content].count);
        for (int k = 0; content == OUTPUT_SHIFTS && k < outputs; k++)
            put(table, blueprint_shift(table->blueprint, member, k));
    }
}

static void list_first_layers(CodeTable *table, Content content) {
    (void)content;
    const Model *model = table->blueprint->model;
    put(table, 0);
    for (int m = 0, layers = 0; m < model_members(model); m++)
        put(table, layers += model_member(model, m)->network.depth);
}

static void list_layers(CodeTable *table, Content content) {
    const Model *model = table->blueprint->model;
    for (int m = 0, earlier = 0; m < model_members(model); m++) {
        const Network *network = &model_member(model, m)->network;
        for (const Layer *layer = network->layer; layer < network->layer + network->depth;
             layer++) {
            Activation f = activation_plain(layer->activation);
            double facts[] = {
                [FAN_INS] = layer->inputs,  [WIDTHS] = layer->outputs,
                [KINDS] = f.kind,           [SLOPES] = f.slope,
                [AMPLITUDES] = f.amplitude, [FIRST_WEIGHTS] = earlier + layer->first_weight};
            put(table, facts[content]);
        }
        earlier += network->weights;
    }
}

static void put_words(CodeTable *table, Content content, const char *const *words, int count,
                      int64_t *letters) {
    for (int w = 0; w < count; w++) {
        int64_t size = (int64_t)strlen(words[w]) + 1;
        for (int64_t i = 0; content == LETTERS && i < size; i++)
            put(table, (unsigned char)words[w][i]);
        *letters += size;
        if (content == FIRST_LETTERS)
            put(table, (double)*letters);
    }
}

/* Names go in as bytes, so that no quote, trigraph or length can upset a compiler. */
static void list_words(CodeTable *table, Content content) {
    const Blueprint *blueprint = table->blueprint;
    const Port *first = blueprint->inputs, *end = first + blueprint->input_count;
    int64_t letters = 0;
    if (content == FIRST_LETTERS)
        put(table, 0);
    for (const Port *port = first; port < end; port++)
        put_words(table, content, &port->name, 1, &letters);
    put_words(table, content, blueprint->values, blueprint->value_count, &letters);
    if (blueprint->classes)
        put_words(table, content, blueprint->classes, blueprint->value_count, &letters);
    for (const Port *port = first; port < end; port++)
        put_words(table, content, port->categories, port->category_count, &letters);
}

static const struct {
    const char *name;
    TableType type;
    void (*list)(CodeTable *, Content);
} TABLES[] = {[CATEGORY_COUNTS] = {"category_counts", TABLE_INTEGER, list_inputs},
              [CELL_COUNTS] = {"cell_counts", TABLE_INTEGER, list_inputs},
              [BLANKS] = {"blanks", TABLE_INTEGER, list_inputs},
              [FIRST_WORDS] = {"first_words", TABLE_INTEGER, list_inputs},
              [FILLS] = {"fills", TABLE_REAL, list_members},
              [CENTRES] = {"centres", TABLE_REAL, list_members},
              [SPREADS] = {"spreads", TABLE_REAL, list_members},
              [OUTPUT_SPREADS] = {"output_spreads", TABLE_REAL, list_members},
              [OUTPUT_SHIFTS] = {"output_shifts", TABLE_REAL, list_members},
              [OUTPUT_CENTRES] = {"output_centres", TABLE_REAL, list_members},
              [FIRST_LAYERS] = {"first_layers", TABLE_INTEGER, list_first_layers},
              [FAN_INS] = {"fan_ins", TABLE_INTEGER, list_layers},
              [WIDTHS] = {"widths", TABLE_INTEGER, list_layers},
              [KINDS] = {"kinds", TABLE_INTEGER, list_layers},
              [SLOPES] = {"slopes", TABLE_REAL, list_layers},
              [AMPLITUDES] = {"amplitudes", TABLE_REAL, list_layers},
              [FIRST_WEIGHTS] = {"first_weights", TABLE_INTEGER, list_layers},
              [WEIGHTS] = {"weights", TABLE_REAL, list_members},
              [FIRST_LETTERS] = {"first_letters", TABLE_INTEGER, list_words},
              [LETTERS] = {"letters", TABLE_BYTE, list_words}};

void code_write_tables(const Blueprint *blueprint, const Spelling *spelling, FILE *stream) {
    for (Content content = 0; content < CONTENT_COUNT; content++) {
        /* Compilers warn of a table that nothing reads. */
        if (content == FIRST_WORDS && !blueprint_has_categories(blueprint))
            continue;
        CodeTable table = {blueprint, spelling, .name = TABLES[content].name,
                           .type = TABLES[content].type};
        TABLES[content].list(&table, content);
        table.size = table.next;
        table.next = 0;
        table.stream = stream;
        TABLES[content].list(&table, content);
    }
}
