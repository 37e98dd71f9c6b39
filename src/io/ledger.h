/* The files that a run reads and has written, so that it destroys none of them. Thread-safe. */
#pragma once

#include "core/error.h"

typedef struct GpLedger GpLedger;

GpLedger *gp_ledger_new(void);
void gp_ledger_free(GpLedger *ledger);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpLedger, gp_ledger_free)

/* An ENVI header and its data file are protected together. */
void gp_ledger_protect(GpLedger *ledger, const char *input);

/* Fails for an input, and for a path that was claimed before, however either is spelt. */
bool gp_ledger_claim(GpLedger *ledger, const char *path, GError **error);
