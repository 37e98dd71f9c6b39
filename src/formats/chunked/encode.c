#include "formats/chunked/encode.h"

typedef struct {
    GpBytes stored;
    GError *error;
} Result;

/* In each round, every coder takes one chunk. */
typedef struct {
    const GpEncoding *encoding;
    const GpCoders *coders;
    size_t first;
    Result *results;
} Round;

static void encode(const void *args, size_t begin, size_t end, int worker) {
    const Round *round = args;
    const GpEncoding *encoding = round->encoding;
    GpThreadPool *inner_pool = encoding->count == 1 ? round->coders->pool : NULL;
    for (size_t i = begin; i < end; i++) {
        GpCoder *coder = &round->coders->at[i];
        Result *result = &round->results[i];
        if (encoding->gather(encoding->data, round->first + i, &coder->plain, &result->stored,
                             &result->error))
            gp_codecs_encode(encoding->codecs, coder, inner_pool, &result->stored, &result->error);
    }
}

bool gp_encode_chunks(const GpEncoding *encoding, const GpCoders *coders, GError **error) {
    g_autofree Result *results = g_new0(Result, coders->count);
    Round round = {encoding, coders, 0, results};
    bool ok = true;
    for (; ok && round.first < encoding->count; round.first += (size_t)coders->count) {
        size_t count = MIN((size_t)coders->count, encoding->count - round.first);
        if (coders->pool)
            gp_thread_pool_run(coders->pool, encode, &round, count, 1);
        else
            encode(&round, 0, count, 0);
        for (size_t i = 0; i < count; i++) {
            if (ok && results[i].error)
                g_propagate_error(error, g_error_copy(results[i].error));
            ok = ok && !results[i].error &&
                 encoding->store(encoding->data, round.first + i, results[i].stored, error);
            g_clear_error(&results[i].error);
        }
    }
    return ok;
}
