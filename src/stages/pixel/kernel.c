/* A stage whose pixel is the user's own C function. This file wraps the body in a definition, and
 * passes it its operands; the generator writes the loops around it. Only `code` or `file` becomes
 * code. Names are checked, and numbers are arguments. */
#include "formats/text/file.h"
#include "stages/common/conversion.h"
#include "stages/common/named_arrays.h"
#include "stages/filter/volumes.h"
#include "util/text.h"

enum { MAX_CODE_MIB = 1, MAX_PARAMS = 16, MAX_OPERANDS = GP_MAX_PORTS + GP_MAX_NAMED_ARRAYS };

typedef struct {
    GpNode *code;
    char *file;
    GpNumbers radius;
    GpBorder border;
    json_t *params, *inputs;
    GpNamedArrays arrays;
    GpDtype dtype;
    int64_t repeat;

    char *body;
    char letters[4]; /* those of z, y and x that the frame has */
    int radii[GP_LETTERS];
} Kernel;

typedef struct {
    const char *name;
    GpPixel value;
    GpLayout layout;
} Operand;

static const GpOption options[] = {
    {GP_OPTION(Kernel, code, CODE),
     .help = "The body of a C function that returns one pixel. `v(dy, dx)` reads the input, with "
             "an offset for "
             "each of the frame's z, y and x. Variables are not replaced in it."},
    {GP_OPTION(Kernel, file, INPUT),
     .help = "A file of up to 1 MiB with that body, in place of `code`."},
    {GP_OPTION(Kernel, radius, INTEGERS), .fallback = "0", .max = 1000, GP_PER_AXIS,
     .help = "How far it looks; an offset beyond is clamped. " GP_PER_AXIS_HELP},
    GP_BORDER_OPTION(Kernel),
    {GP_OPTION(Kernel, params, JSON),
     .help = "Up to 16 floats, by name. Each is a number, `seq` or `meta.KEY`."},
    {GP_OPTION(Kernel, inputs, JSON),
     .help = "Up to 7 more operands: for each name, an earlier stage's id."},
    GP_NAMED_ARRAYS_OPTIONS(Kernel),
    {GP_OPTION(Kernel, dtype, DTYPE), .fallback = "float32",
     .help = "The result's type. Values are rounded and saturated as by convert."},
    {GP_OPTION(Kernel, repeat, INTEGER), .fallback = "1", .min = 1, .max = 4096,
     .help = "Rounds, each of which gets the result of the one before as `v`. `previous` is this "
             "pixel's value a "
             "round earlier, and at first `v`'s own."},
    {0}};

static bool add_name(GPtrArray *names, const char *name, GError **error) {
    if (!gp_check_name(name, "an operand or a param", error))
        return false;
    if (g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        return gp_fail(error, GP_ERROR_CONFIG, "the name '%s' is taken; choose another", name);
    g_ptr_array_add(names, (char *)name);
    return true;
}

/* A constant or a number of the frame's, as F64; or 0. */
static GpIr describe_param(GpGraph *graph, const json_t *given) {
    const char *text = json_string_value(given);
    double number = json_number_value(given);
    if (text && strcmp(text, "seq") == 0)
        return gp_ir_parameter(graph, GP_SEQ, NULL);
    if (text && g_str_has_prefix(text, "meta."))
        return gp_ir_parameter(graph, GP_META_NUMBER, text + strlen("meta."));
    return json_is_number(given) || (text && gp_parse_real(text, &number))
               ? gp_ir_constant(graph, GP_IR_F64, number)
               : 0;
}

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    const Kernel *self = stage->self;
    if (!self->code == !self->file)
        return gp_fail(error, GP_ERROR_CONFIG, "give either code or file");
    if (json_object_size(self->inputs) >= GP_MAX_PORTS ||
        json_object_size(self->params) > MAX_PARAMS)
        return gp_fail(error, GP_ERROR_CONFIG, "it takes up to %d inputs and %d params",
                       GP_MAX_PORTS - 1, MAX_PARAMS);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GpGraph) graph = gp_graph_new();
    bool ok = gp_named_arrays_declare(&self->arrays, error) && add_name(names, "v", error) &&
              add_name(names, "previous", error);
    for (int i = 0; ok && i < gp_named_arrays_count(&self->arrays); i++)
        ok = add_name(names, gp_named_array_name(&self->arrays, i), error);
    char **read = traits->reads = g_new0(char *, GP_MAX_PORTS + 1);
    *read++ = g_strdup("");
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(self->inputs, name, value) {
        ok = ok && add_name(names, name, error) &&
             (json_string_length(value) > 0 ||
              gp_fail(error, GP_ERROR_CONFIG, "input %s needs an earlier stage's id", name));
        *read++ = g_strdup(ok ? json_string_value(value) : "");
    }
    json_object_foreach(self->params, name, value) {
        ok = ok && add_name(names, name, error) &&
             (describe_param(graph, value) ||
              gp_fail(error, GP_ERROR_CONFIG, "param %s needs a number, seq or meta.KEY", name));
    }
    traits->has_code = true;
    return ok;
}

static bool load(const GpStage *stage, GError **error) {
    Kernel *self = stage->self;
    self->body =
        self->code ? g_strdup(self->code->text) : gp_read_text(self->file, MAX_CODE_MIB, error);
    gp_blame_parameters(self->body ? NULL : error);
    return self->body && gp_named_arrays_load(&self->arrays, error);
}

static bool mentions(const Kernel *self, const char *pattern) {
    return g_regex_match_simple(pattern, self->body, G_REGEX_RAW, 0);
}

static bool set_radii(Kernel *self, const GpLayout *frame, GError **error) {
    int count = self->radius.count;
    if (count == 3 && !gp_need_axes(frame, "z", error))
        return false;
    for (int i = 0, found = 0; i < 3; i++) {
        char letter = "zyx"[i];
        int place = count == 1 ? 0 : i - (3 - count);
        if (gp_layout_find(frame, letter) < 0)
            continue;
        self->letters[found++] = letter;
        self->radii[letter - 'a'] = place >= 0 ? (int)self->radius.at[place] : 0;
    }
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Kernel *self = stage->self;
    const GpLayout *frame = &stage->config.in[0];
    for (int i = 1; i < stage->config.inputs; i++)
        if (!gp_need_fit(&stage->config.in[i], frame, error))
            return false;
    if (self->repeat > 1 && gp_dtype_is_complex(self->dtype) != gp_dtype_is_complex(frame->dtype))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "with repeat, the result becomes v; give a dtype that is %s, as v is",
                       gp_dtype_is_complex(frame->dtype) ? "complex" : "real");
    if (!set_radii(self, frame, error) ||
        !gp_named_arrays_match(&self->arrays, stage, frame, error))
        return false;
    shape->out[0].dtype = self->dtype;
    shape->halo.before = shape->halo.after = (size_t)(self->radii['y' - 'a'] * self->repeat);
    if (self->border == GP_WRAP && shape->halo.before > 0)
        shape->needs_whole = "its border wraps around; choose another border";
    if (mentions(self, "\\bsize\\s*\\(\\s*y\\s*\\)"))
        shape->needs_whole = "it uses size(y), and a strip has no known length";
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    if (gp_dtype_kind(((const Kernel *)stage->self)->dtype) != 'f')
        json_object_del(tags, "nodata");
}

/* The function as it is put together: its parameters, the lines before the body, and the arguments.
 */
typedef struct {
    GpGraph *graph;
    GString *parameters, *opening, *closing;
    GArray *arguments;
} Call;

static void pass(const Call *call, const char *type, const char *prefix, const char *name,
                 GpIr argument) {
    g_string_append_printf(call->parameters, "%s%s %s%s", call->parameters->len ? ", " : "", type,
                           prefix, name);
    g_array_append_val(call->arguments, argument);
}

/* `name` alone is the value at the pixel. If the body also calls it, that is a macro for its
 * window. */
static void pass_operand(const Call *call, const Kernel *self, const Operand *operand,
                         bool may_be_window) {
    g_autofree char *pattern = g_strdup_printf("\\b%s\\s*\\(", operand->name);
    const char *name = operand->name;
    bool is_called = may_be_window && mentions(self, pattern), is_window = false;
    for (const char *letter = self->letters; is_called && *letter; letter++)
        is_window |= self->radii[*letter - 'a'] > 0;
    GpPixel value = operand->value;
    if (is_window)
        value = gp_pixel_window(call->graph,
                                gp_pixel_pad(call->graph, value, &operand->layout, self->border),
                                self->radii);
    pass(call, is_window ? "GpWindow" : "float", "gp_re_", name, value.re);
    if (value.im)
        pass(call, is_window ? "GpWindow" : "float", "gp_im_", name, value.im);
    g_autoptr(GString) offsets = g_string_new(NULL), names = g_string_new(NULL),
                       zeros = g_string_new(NULL);
    for (const char *letter = "zyx"; *letter; letter++) {
        if (!strchr(self->letters, *letter)) {
            g_string_append(offsets, ", 0");
            continue;
        }
        g_string_append_printf(offsets, ", gp_within(gp_d%c, %d)", *letter,
                               self->radii[*letter - 'a']);
        g_string_append_printf(names, "%sgp_d%c", names->len ? ", " : "", *letter);
        g_string_append(zeros, zeros->len ? ", 0" : "0");
    }
    const char *read = is_window ? "gp_read" : "", *at = is_window ? offsets->str : "";
    if (value.im)
        g_string_append_printf(call->opening,
                               "#define %s(%s) cmplx(%s(gp_re_%s%s), %s(gp_im_%s%s))\n", name,
                               names->str, read, name, at, read, name, at);
    else
        g_string_append_printf(call->opening, "#define %s(%s) %s(gp_re_%s%s)\n", name, names->str,
                               read, name, at);
    g_string_append_printf(call->opening, "    const %s %s = %s(%s);\n",
                           value.im ? "complex64" : "float", name, name, zeros->str);
    g_string_append_printf(call->closing, "#undef %s\n", name);
}

/* Positions are passed only if they are used, since they keep axes from being merged. */
static void pass_positions(const Call *call, const GpStage *stage) {
    const GpLayout *frame = &stage->config.in[0];
    for (const char *letter = frame->axes; *letter; letter++) {
        size_t size = gp_layout_size(frame, *letter);
        g_autofree char *pattern = g_strdup_printf("\\bindex\\s*\\(\\s*%c\\s*\\)", *letter);
        g_string_append_printf(call->opening, "    const int64_t gp_size_%c = %zu;\n", *letter,
                               size);
        if (mentions(stage->self, pattern))
            pass(
                call, "int64_t", "gp_index_", (char[]){*letter, 0},
                gp_ir_cast(call->graph,
                           gp_describe_position(call->graph, *letter, size, stage->config.is_block),
                           GP_IR_I64));
    }
    g_string_append(call->opening,
                    "#define index(axis) gp_index_##axis\n#define size(axis) gp_size_##axis\n");
    g_string_append(call->closing, "#undef index\n#undef size\n");
}

/* So that a compiler's messages name the user's file and line. */
static char *line_directive(const Kernel *self) {
    const GpNode *code = self->code;
    GString *line = g_string_new(NULL);
    g_string_printf(line, "#line %d \"", code ? MAX(code->place.line + code->is_block, 1) : 1);
    for (const char *c = code ? code->place.file : self->file; *c; c++)
        g_string_append_printf(line, g_ascii_isalnum(*c) || strchr("/._- ", *c) ? "%c" : "\\%03o",
                               (unsigned char)*c);
    return g_string_free(g_string_append(line, "\"\n"), FALSE);
}

/* A guess from the length of the body, and from its window if it has loops. */
static int estimate_cost(const Kernel *self) {
    double cost = 0, window = 1;
    for (const char *c = self->body; *c; c++)
        cost += strchr("+-*", *c) ? 0.7 : *c == '/' ? 4 : 0;
    for (const char *letter = self->letters; *letter; letter++)
        window *= 2 * self->radii[*letter - 'a'] + 1;
    return (int)MIN(cost + (mentions(self, "\\b(for|while)\\b") ? 3 * window + 20 : 0), 1e6);
}

static GpDtype returned_type(GpDtype dtype) {
    return gp_dtype_is_complex(dtype)                         ? GP_COMPLEX64
           : gp_dtype_size(dtype) <= 2 || dtype == GP_FLOAT32 ? GP_FLOAT32
                                                              : GP_FLOAT64;
}

static GpPixel describe_round(const GpStage *stage, GpGraph *graph, const Operand *operands,
                              int count, GpPixel previous) {
    const Kernel *self = stage->self;
    g_autoptr(GString) parameters = g_string_new(NULL), opening = g_string_new(NULL),
                       closing = g_string_new(NULL);
    g_autoptr(GArray) arguments = g_array_new(FALSE, FALSE, sizeof(GpIr));
    Call call = {graph, parameters, opening, closing, arguments};
    for (int i = 0; i < count; i++)
        pass_operand(&call, self, &operands[i], true);
    if (mentions(self, "\\bprevious\\b"))
        pass_operand(&call, self, &(Operand){.name = "previous", .value = previous}, false);
    pass_positions(&call, stage);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(self->params, name, value) pass(
        &call, "const float", "", name, gp_ir_cast(graph, describe_param(graph, value), GP_IR_F32));
    GpDtype result = returned_type(self->dtype);
    g_autofree char *line = line_directive(self);
    char *text = g_strdup_printf("GP_INLINE %s GP_FUNCTION(%s) {\n%s    {\n%s%s\n}}\n%s",
                                 result == GP_COMPLEX64 ? "complex64"
                                 : result == GP_FLOAT32 ? "float"
                                                        : "double",
                                 parameters->str, opening->str, line, self->body, closing->str);
    return gp_ir_call(graph, (GpFunction){text, result, estimate_cost(self)},
                      (GpIr *)arguments->data, arguments->len);
}

static bool describe(const GpStage *stage, GpDescription *description, GError **error) {
    const Kernel *self = stage->self;
    GpGraph *graph = description->graph;
    const GpLayout *frame = &stage->config.in[0];
    Operand operands[MAX_OPERANDS] = {{"v", description->in[0], *frame}};
    int count = 1;
    for (void *input = json_object_iter(self->inputs); input;
         input = json_object_iter_next(self->inputs, input), count++)
        operands[count] =
            (Operand){json_object_iter_key(input), description->in[count], stage->config.in[count]};
    for (int i = 0; i < gp_named_arrays_count(&self->arrays); i++, count++) {
        const GpReference *array = &self->arrays.references[i];
        operands[count] = (Operand){gp_named_array_name(&self->arrays, i),
                                    .layout = gp_reference_layout(array, stage, frame)};
        if (!gp_reference_describe(array, stage, frame, graph, &operands[count].value, error))
            return false;
    }
    for (int i = 1; i < count; i++)
        operands[i].layout = gp_layout_of_operand(&operands[i].layout, frame);
    GpPixel previous = operands[0].value, result = {0};
    for (int64_t round = 0; round < self->repeat; round++) {
        if (round > 0) {
            previous = operands[0].value;
            operands[0].value = (GpPixel){gp_ir_cast(graph, result.re, GP_IR_F32), result.im};
            gp_graph_allow_cut(graph, operands[0].value, frame);
        }
        result = describe_round(stage, graph, operands, count, previous);
    }
    GpConversion conversion = {returned_type(self->dtype), self->dtype, .scale = 1,
                               .in_nodata = NAN, .out_nodata = NAN};
    gp_describe_conversion(description, &conversion, result);
    return true;
}

static void clear(void *data) {
    Kernel *self = data;
    gp_named_arrays_clear(&self->arrays);
    g_free(self->body);
}

const GpStageType gp_kernel_stage = {
    {"kernel",
     "Computes each pixel with your own C function, on the CPU or the GPU. A pipeline with one is "
     "a program, and can "
     "do whatever its user can.",
     options, sizeof(Kernel)},
    .takes_files_as_inputs = true,
    .declare = declare,
    .load = load,
    .shape = lay_out,
    .tag = tag,
    .describe = describe,
    .never_refuses = true,
    .complete = gp_complete_conversion,
    .clear = clear,
};
