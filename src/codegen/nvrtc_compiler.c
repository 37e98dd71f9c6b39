/* Calls NVRTC, which needs neither a GPU nor a driver. The library is large, so it is loaded only
 * when there is something to compile. GP_NVRTC_NAME and GP_NVRTC_FOLDER are from the toolkit that
 * built the CUDA module. */
#include "codegen/compiler.h"

#include <dlfcn.h>
#include <glib/gstdio.h>

/* Division and square roots are as in the CUDA module. Nothing is fused unless the code says. */
static const char *const options[] = {"--std=c++17", "--fmad=false", "--prec-div=false",
                                      "--prec-sqrt=false", "--disable-warnings"};

enum { COMPILE_ERROR = 6 };

/* X(name, parameters). Each returns 0 or an error's number, and a program is an opaque pointer. */
#define FUNCTIONS(X)                                                                               \
    X(Version, int *, int *)                                                                       \
    X(GetNumSupportedArchs, int *)                                                                 \
    X(GetSupportedArchs, int *)                                                                    \
    X(CreateProgram, void **, const char *, const char *, int, const char *const *,                \
      const char *const *)                                                                         \
    X(DestroyProgram, void **)                                                                     \
    X(CompileProgram, void *, int, const char *const *)                                            \
    X(GetProgramLogSize, void *, size_t *)                                                         \
    X(GetProgramLog, void *, char *)                                                               \
    X(GetCUBINSize, void *, size_t *)                                                              \
    X(GetCUBIN, void *, char *)                                                                    \
    X(GetPTXSize, void *, size_t *)                                                                \
    X(GetPTX, void *, char *)

#define MEMBER(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
typedef struct {
    FUNCTIONS(MEMBER)
} Nvrtc;

#define TOOLKIT_PATH GP_NVRTC_FOLDER "/" GP_NVRTC_NAME

/* NVRTC opens this library by its bare name, and the one in NVIDIA's wheel for 13.0 has no run path
 * to find it by. If it is not beside NVRTC, the loader's own path may still have it. */
static void load_builtins(const Nvrtc *nvrtc) {
    Dl_info own;
    int major = 0, minor = 0;
    if (!dladdr((void *)nvrtc->Version, &own) || nvrtc->Version(&major, &minor) != 0)
        return;
    g_autofree char *folder = g_path_get_dirname(own.dli_fname),
                    *path = g_strdup_printf("%s/libnvrtc-builtins.so.%d.%d", folder, major, minor);
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (library)
        dlclose(library);
}

static bool load(Nvrtc *nvrtc, GError **error) {
    const char *path = g_file_test(TOOLKIT_PATH, G_FILE_TEST_EXISTS) ? TOOLKIT_PATH : GP_NVRTC_NAME;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    bool ok = library != NULL;
#define LOOK_UP(name, ...)                                                                         \
    ok = ok && (nvrtc->name = (int (*)(__VA_ARGS__))dlsym(library, "nvrtc" #name));
    FUNCTIONS(LOOK_UP)
    if (ok)
        load_builtins(nvrtc);
    else
        gp_set_error(error, GP_ERROR_COMPILER,
                     "cannot load NVRTC: %s; install it, from the CUDA toolkit", dlerror());
    if (library)
        dlclose(library);
    return ok;
}

static char *identify(GpTarget target, GError **error) {
    GStatBuf status = {0};
    Nvrtc nvrtc;
    int major = 0, minor = 0;
    if (g_stat(TOOLKIT_PATH, &status) != 0) {
        if (!load(&nvrtc, error))
            return NULL;
        nvrtc.Version(&major, &minor);
    }
    GString *text = g_string_new(NULL);
    g_string_printf(text, "nvrtc %jd %jd %d.%d sm_%d", (intmax_t)status.st_size,
                    (intmax_t)status.st_mtime, major, minor, target.architecture);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        g_string_append_printf(text, " %s", options[i]);
    return g_string_free(text, FALSE);
}

/* The latest that NVRTC knows, up to the card's own. */
static int choose_architecture(const Nvrtc *nvrtc, int own) {
    int count = 0, best = 0;
    nvrtc->GetNumSupportedArchs(&count);
    g_autofree int *known = g_new0(int, count + 1);
    nvrtc->GetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        best = known[i] <= own ? MAX(best, known[i]) : best;
    return best;
}

/* A card that is newer than NVRTC gets PTX, which its driver compiles. */
static GBytes *compile_program(const Nvrtc *nvrtc, void *program, GpTarget target, GError **error) {
    int architecture = choose_architecture(nvrtc, target.architecture);
    bool is_native = architecture == target.architecture;
    g_autofree char *choice =
        g_strdup_printf("--gpu-architecture=%s_%d", is_native ? "sm" : "compute", architecture);
    const char *all[G_N_ELEMENTS(options) + 1] = {choice};
    memcpy(all + 1, options, sizeof options);
    int status = nvrtc->CompileProgram(program, G_N_ELEMENTS(all), all);
    size_t bytes = 0;
    if (status == 0 &&
        (status = (is_native ? nvrtc->GetCUBINSize : nvrtc->GetPTXSize)(program, &bytes)) == 0) {
        g_autofree char *image = g_malloc(bytes);
        if ((status = (is_native ? nvrtc->GetCUBIN : nvrtc->GetPTX)(program, image)) == 0)
            return g_bytes_new_take(g_steal_pointer(&image), bytes);
    }
    g_autofree char *log =
        nvrtc->GetProgramLogSize(program, &bytes) == 0 ? g_malloc0(bytes + 1) : g_strdup("");
    (void)nvrtc->GetProgramLog(program, log);
    if (status == COMPILE_ERROR)
        gp_set_error(error, GP_ERROR_CONFIG, "%s", g_strchomp(log));
    else
        gp_set_error(error, GP_ERROR_COMPILER, "NVRTC fails with error %d for sm_%d: %s", status,
                     target.architecture, g_strchomp(log));
    return NULL;
}

static GBytes *compile(GpTarget target, const char *source, GError **error) {
    Nvrtc nvrtc;
    void *program = NULL;
    if (!load(&nvrtc, error))
        return NULL;
    int status = nvrtc.CreateProgram(&program, source, "generated", 0, NULL, NULL);
    if (status != 0) {
        gp_set_error(error, GP_ERROR_COMPILER, "NVRTC cannot start: error %d", status);
        return NULL;
    }
    GBytes *image = compile_program(&nvrtc, program, target, error);
    (void)nvrtc.DestroyProgram(&program);
    return image;
}

const GpCompiler gp_nvrtc_compiler = {identify, compile};
