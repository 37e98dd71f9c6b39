#include "stages/spectral/pca_model.h"

#include "formats/write/output.h"
#include "frame/tags.h"
#include "util/host_memory.h"

#include <stdio.h>

#define FORMAT_KEY "gpipe_pca"

static bool read_numbers(const json_t *list, double *out, size_t count, bool nan_allowed) {
    for (size_t i = 0; i < count; i++) {
        out[i] = gp_json_to_number(json_array_get(list, i), INFINITY);
        if (isinf(out[i]) || (isnan(out[i]) && !nan_allowed))
            return false;
    }
    return json_array_size(list) == count;
}

bool gp_pca_model_read(const char *path, GpPcaModel *model, GError **error) {
    json_error_t problem;
    g_autoptr(json_t) file = json_load_file(path, 0, &problem);
    if (json_integer_value(json_object_get(file, FORMAT_KEY)) != 1)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "%s is not a PCA model of format 1%s%s; give a file from save_model", path,
                       file ? "" : ": ", file ? "" : problem.text);
    const json_t *mean = json_object_get(file, "mean"),
                 *values = json_object_get(file, "eigenvalues");
    const json_t *vectors = json_object_get(file, "vectors");
    size_t bands = json_array_size(mean), components = json_array_size(values);
    bool ok = components > 0 && components <= bands && bands <= GP_MAX_BANDS &&
              json_array_size(vectors) == components &&
              json_array_size(json_array_get(vectors, components - 1)) == bands;
    if (ok) {
        void *memory =
            gp_host_allocate(1, gp_pca_model_bytes(bands, components), false, path, error);
        if (!memory)
            return false;
        *model = gp_pca_model_at(memory, bands, components);
        *model->pixels = gp_tags_number(file, "pixels", INFINITY);
        ok = read_numbers(mean, model->mean, bands, true) &&
             read_numbers(values, model->eigenvalues, components, false);
    }
    for (size_t k = 0; ok && k < components; k++)
        ok = read_numbers(json_array_get(vectors, k), model->vectors + k * bands, bands, false);
    return ok ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "%s is damaged: its mean, eigenvalues and vectors do not fit together", path);
}

static bool holds_something_else(const char *path) {
    char head[sizeof FORMAT_KEY + 8] = {0};
    FILE *file = fopen(path, "re");
    bool other = file && fread(head, 1, sizeof head - 1, file) > 0 && !strstr(head, FORMAT_KEY);
    if (file)
        (void)fclose(file);
    return other;
}

bool gp_pca_model_write(const char *path, const GpPcaModel *model, GError **error) {
    if (holds_something_else(path))
        return gp_fail(error, GP_ERROR_IO,
                       "%s exists and is not a PCA model; save the model elsewhere", path);
    json_t *vectors = json_array();
    for (size_t k = 0; k < model->components; k++)
        json_array_append_new(vectors,
                              gp_json_numbers(model->vectors + k * model->bands, model->bands));
    g_autoptr(json_t) file =
        json_pack("{si so so so so}", FORMAT_KEY, 1, "pixels", gp_json_number(*model->pixels),
                  "mean", gp_json_numbers(model->mean, model->bands), "eigenvalues",
                  gp_json_numbers(model->eigenvalues, model->components), "vectors", vectors);
    g_autofree char *text = json_dumps(file, 0);
    g_auto(GpOutput) output = {0};
    return gp_output_open(&output, path, error) &&
           gp_output_write(&output, text, strlen(text), error) &&
           gp_output_commit(&output, GP_REPLACE, false, error);
}
