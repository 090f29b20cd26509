/* rows MODEL LAYER: prints a predictor's signature, and then for each raw row on standard input a
 * line each from marq_predict_row, marq_predict_rows and marq_jacobian_row. It is C and C++. */
#include <marq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 256 };

static void print_columns(const marq_column *columns, int count) {
    for (const marq_column *column = columns; column < columns + count; column++) {
        printf("%s", column->name);
        if (column->lag)
            printf("[t-%d]", column->lag);
        for (int c = 0; c < column->category_count; c++)
            printf("|%s", column->categories[c]);
        putchar(column + 1 < columns + count ? ',' : '\n');
    }
}

static bool print_numbers(marq_status status, const double *numbers, int count) {
    for (int i = 0; i < count && status == MARQ_OK; i++)
        printf("%.17g ", numbers[i]);
    putchar('\n');
    return status == MARQ_OK;
}

static bool read_row(double *inputs, int count) {
    char word[MOST];
    for (int i = 0; i < count; i++) {
        if (scanf("%255s", word) != 1)
            return false;
        inputs[i] = strtod(word, NULL);
    }
    return true;
}

static bool answer(marq_predictor *predictor) {
    const marq_signature *signature = marq_predictor_signature(predictor);
    int width = signature->output_count, slopes = signature->value_count * signature->input_count;
    print_columns(signature->inputs, signature->input_count);
    print_columns(signature->outputs, width);
    printf("%d %d\n", signature->first_value, signature->value_count);
    double in[MOST], out[MOST], again[MOST], beside[MOST], jacobian[MOST];
    while (read_row(in, signature->input_count))
        if (!print_numbers(marq_predict_row(predictor, in, out), out, width) ||
            !print_numbers(marq_predict_rows(predictor, 1, in, again), again, width) ||
            !print_numbers(slopes ? marq_jacobian_row(predictor, in, beside, jacobian) : MARQ_OK,
                           jacobian, slopes) ||
            (slopes && memcmp(beside, out, width * sizeof *out) != 0))
            return false;
    return true;
}

int main(int count, char **words) {
    marq_context *context = NULL;
    marq_model *model = NULL;
    marq_predictor *predictor = NULL;
    bool failed = count != 3 || marq_open(&context, true) || marq_load(context, words[1], &model);
    marq_close(context);
    failed = failed || marq_predictor_open(model, strtol(words[2], NULL, 10), &predictor) ||
             !answer(predictor);
    if (failed)
        (void)fprintf(stderr, "%s\n", marq_predictor_message(predictor));
    marq_predictor_close(predictor);
    marq_free(model);
    return failed;
}
