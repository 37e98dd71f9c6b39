/* A read-only HTTP server in the main loop. */
#pragma once

#include "core/error.h"

typedef struct GpHttp GpHttp;

typedef struct {
    unsigned status;
    const char *type;
    char *body; /* it is freed */
} GpPage;

typedef GpPage GpPageMaker(void *data, const char *path);

/* HOST:PORT, or off. */
bool gp_http_is_address(const char *address);

/* With `off`, it serves nothing. */
GpHttp *gp_http_open(const char *address, GpPageMaker *make_page, void *data, GError **error);
void gp_http_close(GpHttp *http);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpHttp, gp_http_close)
