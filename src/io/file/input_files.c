#include "io/file/input_files.h"

#include "formats/extension.h"
#include "formats/hdf5/hdf5.h"
#include "formats/pairs.h"
#include "util/path.h"
#include "util/stamp.h"

#include <fcntl.h>
#include <unistd.h>

static const struct {
    const char *suffix;
    bool follows_extension; /* a.tif.msk, as against a.tfw */
} sidecars[] = {{".aux.xml", true}, {".msk", true},     {".tfw", false},  {".tifw", false},
                {".tiffw", false},  {".pgw", false},    {".pngw", false}, {".wld", false},
                {".rpb", false},    {"_rpc.txt", false}};

/* The images that can have sidecars under their stem. */
static const char *const images[] = {".tif", ".tiff", ".png", ".hdr"};

/* The file whose path is `length` bytes of `path` and then `suffix` in lower or upper case. */
static char *find_beside(const char *path, size_t length, const char *suffix) {
    for (int upper = 0; upper < 2; upper++) {
        g_autofree char *spelt = upper ? g_ascii_strup(suffix, -1) : g_strdup(suffix);
        g_autofree char *found = g_strdup_printf("%.*s%s", (int)length, path, spelt);
        if (g_file_test(found, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&found);
    }
    return NULL;
}

GPtrArray *gp_input_files(const char *path) {
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(files, gp_path_file(path));
    char *other = gp_companion_file(path);
    if (other)
        g_ptr_array_add(files, other);
    const char *data = other && gp_is_header_file(path) ? other : path;
    const char *end = strchr(data, '\0'), *dot = strrchr(data, '.');
    const char *stem_end = dot && !strchr(dot, '/') ? dot : end;
    bool is_image = other != NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(images); i++)
        is_image |= gp_has_extension(path, images[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(sidecars); i++) {
        bool is_appended = sidecars[i].follows_extension;
        size_t length = (size_t)((is_appended ? end : stem_end) - data);
        char *found =
            is_appended || is_image ? find_beside(data, length, sidecars[i].suffix) : NULL;
        if (found)
            g_ptr_array_add(files, found);
    }
    return files;
}

GPtrArray *gp_input_files_and_links(const char *path) {
    GPtrArray *files = gp_input_files(path);
    g_ptr_array_extend_and_steal(files, gp_hdf5_linked_files(path));
    return files;
}

bool gp_is_sidecar(const char *path) {
    bool is_named_so = false;
    for (size_t i = 0; i < G_N_ELEMENTS(sidecars); i++)
        is_named_so |= gp_has_extension(path, sidecars[i].suffix);
    return is_named_so && !gp_has_extension(path, ".txt");
}

char *gp_sidecar_owner(const char *path) {
    for (size_t i = 0; i < G_N_ELEMENTS(sidecars); i++) {
        if (!gp_has_extension(path, sidecars[i].suffix))
            continue;
        size_t length = strlen(path) - strlen(sidecars[i].suffix);
        if (sidecars[i].follows_extension)
            return find_beside(path, length, "");
        char *owner = NULL;
        for (size_t j = 0; !owner && j < G_N_ELEMENTS(images); j++)
            owner = find_beside(path, length, images[j]);
        return owner;
    }
    return NULL;
}

static uint64_t digest_content(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    GpStamp stamp;
    uint64_t digest = gp_stamp_read_fd(fd, &stamp) ? gp_digest_sample(fd, (size_t)stamp.bytes) : 0;
    close(fd);
    return digest;
}

GpInputVersion gp_input_version(const char *path, const GpInputVersion *known) {
    g_autoptr(GPtrArray) files = gp_input_files_and_links(path);
    GpInputVersion version = {.id = gp_path_member(path) ? gp_digest_text(0, gp_path_member(path))
                                                         : 0};
    bool exists = false;
    for (guint i = 0; i < files->len; i++) {
        GpStamp stamp;
        exists |= gp_stamp_read(files->pdata[i], &stamp);
        version.id = gp_digest_number(version.id, stamp.file);
        version.id = gp_digest_number(version.id, (uint64_t)stamp.bytes);
        version.id = gp_digest_number(version.id, (uint64_t)stamp.modified_ns);
        version.status = gp_digest_number(version.status ^ version.id, (uint64_t)stamp.status_ns);
    }
    if (known && known->status == version.status)
        return *known;
    for (guint i = 0; exists && i < files->len; i++)
        version.id = gp_digest_number(version.id, digest_content(files->pdata[i]));
    return version;
}
