/* In every language, the code is a fixed text from io/templates around the same tables, so that its
 * instructions do not grow with the model. */
#include "io/code_writer.h"

#include <inttypes.h>

#include "io/code_legend.h"
#include "io/code_tables.h"
#include "io/template.h"
#include "templates.h"

/* A compiler needs gigabytes for this many. */
enum { MAX_CODE_WEIGHTS = 10000000 };
/* Half of what Linux gives a thread. Larger work arrays must be the caller's. */
enum { MAX_STACK_BYTES = 4 << 20 };

typedef struct {
    const char *texts[2];
    const char *margin; /* of a comment's line */
    int base;           /* an array's first index */
    const Spelling *spelling;
} Language;

static const char *c_real(const Blueprint *blueprint) {
    return blueprint->single ? "float" : "double";
}

static void open_c_table(const CodeTable *table, int64_t count) {
    const char *types[] = {c_real(table->blueprint), "int", "unsigned char"};
    (void)fprintf(table->stream, "static const %s %s_%s[%" PRId64 "] = {", types[table->type],
                  table->blueprint->name, table->name, count);
}

static void open_fortran_table(const CodeTable *table, int64_t count) {
    if (table->next == 0)
        (void)fprintf(table->stream, "    %s, save :: %s(0:%" PRId64 ")\n",
                      table->type == TABLE_REAL ? "real(wp)" : "integer", table->name,
                      table->size - 1);
    (void)fprintf(table->stream, "    data %s(%" PRId64 ":%" PRId64 ") /", table->name, table->next,
                  table->next + count - 1);
}

static const Spelling C_SPELLING = {{"", "f"}, "\n    ", 0, open_c_table, "};\n"};
/* A statement has at most 255 continuation lines. */
static const Spelling FORTRAN_SPELLING = {
    {"_wp", "_wp"}, " &\n        ", 250, open_fortran_table, " /\n"};

static const Language C = {{TEMPLATE_MODEL_H, TEMPLATE_MODEL_C}, " *", 0, &C_SPELLING};
static const Language HEADER = {{TEMPLATE_MODEL_H, ""}, " *", 0, &C_SPELLING};
static const Language FORTRAN = {{TEMPLATE_MODEL_F90, ""}, "!", 1, &FORTRAN_SPELLING};

typedef struct {
    const Blueprint *blueprint;
    const Language *language;
    FILE *stream;
    /* Over all networks: the most inputs and neurons, the widest layer, and the activations. */
    int64_t units, widest;
    bool uses[MARQ_SOFTMAX + 1];
    int64_t work, real_bytes;
    char prefix[MAX_CODE_NAME + 2], macro_prefix[MAX_CODE_NAME + 2];
} Code;

static void measure(Code *code) {
    const Model *model = code->blueprint->model;
    code->widest = model->network.inputs;
    for (int m = 0; m < model_members(model); m++) {
        const Network *network = &model_member(model, m)->network;
        code->units = larger(code->units, network->inputs + network->all_outputs);
        for (int l = 0; l < network->depth; l++) {
            code->widest = larger(code->widest, network->layer[l].outputs);
            code->uses[activation_plain(network->layer[l].activation).kind] = true;
        }
    }
    code->work = code->units + 2 * code->widest;
    code->real_bytes = code->blueprint->single ? sizeof(float) : sizeof(double);
}

/* toupper would follow the locale, and a Turkish one has no I for i. */
static void spell_prefixes(Code *code) {
    (void)snprintf(code->prefix, sizeof code->prefix, "%s_", code->blueprint->name);
    for (int i = 0; code->prefix[i]; i++) {
        char letter = code->prefix[i];
        code->macro_prefix[i] = letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
    }
}

static void write_legend(const void *user) {
    const Code *code = user;
    code_write_legend(code->blueprint, code->language->margin, code->language->base, code->stream);
}

static void write_tables(const void *user) {
    const Code *code = user;
    code_write_tables(code->blueprint, code->language->spelling, code->stream);
    (void)fputc('\n', code->stream);
}

static void fill_texts(const Code *code, const Filling *fillings) {
    const Blueprint *blueprint = code->blueprint;
    const Flag flags[] = {{"ensemble", blueprint->model->member_count > 0},
                          {"classes", blueprint->classes != NULL},
                          {"categories", blueprint_has_categories(blueprint)},
                          {"lags", model_is_series(blueprint->model)},
                          {"stack", code->work * code->real_bytes <= MAX_STACK_BYTES},
                          {"tanh", code->uses[MARQ_TANH]},
                          {"logistic", code->uses[MARQ_LOGISTIC]},
                          {"relu", code->uses[MARQ_RELU]},
                          {"softmax", code->uses[MARQ_SOFTMAX]},
                          {0}};
    const Part parts[] = {{"legend", write_legend}, {"tables", write_tables}, {0}};
    for (int i = 0; i < 2; i++)
        template_write(&(Template){fillings, flags, parts, code}, code->language->texts[i],
                       code->stream);
}

static void write_texts(const Code *code) {
    const Blueprint *blueprint = code->blueprint;
    const Model *model = blueprint->model;
    const Filling fillings[] = {
        {"net_", .text = code->prefix},
        {"NET_", .text = code->macro_prefix},
        {"REAL", .text = c_real(blueprint)},
        {"@f@", .text = blueprint->single ? "f" : ""},
        {"@digits@", .number = blueprint->single ? 6 : 15},
        {"@kind@", .text = model->member_count ? "An ensemble of networks" : "A neural network"},
        {"@version@", .text = MARQ_VERSION},
        {"@inputs@", .number = blueprint->input_count},
        {"@values@", .number = blueprint->value_count},
        {"@members@", .number = model_members(model)},
        {"@cells@", .number = model->network.inputs},
        {"@outputs@", .number = model->network.outputs},
        {"@units@", .number = code->units},
        {"@widest@", .number = code->widest},
        {"@work@", .number = code->work},
        {"@unit_bytes@", .number = code->units * code->real_bytes},
        {"@work_bytes@", .number = code->work * code->real_bytes},
        {"@tanh@", .number = MARQ_TANH},
        {"@logistic@", .number = MARQ_LOGISTIC},
        {"@relu@", .number = MARQ_RELU},
        {0}};
    fill_texts(code, fillings);
}

static marq_status write_code(const Blueprint *blueprint, const Language *language, FILE *stream,
                              Error *error) {
    if (model_all_weights(blueprint->model) > MAX_CODE_WEIGHTS)
        return BAD_INPUT(error,
                         "the model has %" PRId64 " weights, and source code may have %d; use "
                         "--format onnx",
                         model_all_weights(blueprint->model), MAX_CODE_WEIGHTS);
    Code code = {blueprint, language, .stream = stream};
    measure(&code);
    spell_prefixes(&code);
    write_texts(&code);
    return MARQ_OK;
}

marq_status code_write_c(const Blueprint *blueprint, FILE *stream, Error *error) {
    return write_code(blueprint, &C, stream, error);
}

marq_status code_write_header(const Blueprint *blueprint, FILE *stream, Error *error) {
    return write_code(blueprint, &HEADER, stream, error);
}

marq_status code_write_fortran(const Blueprint *blueprint, FILE *stream, Error *error) {
    return write_code(blueprint, &FORTRAN, stream, error);
}
